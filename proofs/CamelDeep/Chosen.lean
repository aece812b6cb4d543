import CamelDeep.Policy

/-! What holds of `chosen`, where noninterference does not: code that untrusted data steers can pick
among values that were there before it began, and cannot build a new one, however long it loops. -/

namespace CamelDeep
open Labels

/-- An expression and all that are inside it. -/
def Expr.parts : Expr → List Expr
  | .compute f a b => .compute f a b :: (a.parts ++ b.parts)
  | .choose test a b => .choose test a b :: (test.parts ++ (a.parts ++ b.parts))
  | e => [e]

def Stmt.parts : Stmt → List Expr
  | .pass => []
  | .assign _ e | .call _ _ e => e.parts
  | .seq a b => a.parts ++ b.parts
  | .branch test a b => test.parts ++ (a.parts ++ b.parts)
  | .loop test body => test.parts ++ body.parts

/-- A value is untrusted, or else it is on the menu: a variable held it at the start and was not
untrusted, or one of the expressions `menu` had it then and was trusted. -/
def OnMenu (start : Variable → Value Label) (menu : List Expr) (v : Value Label) : Prop :=
  v.label.trust ≠ .untrusted →
    (∃ x, (start x).label.trust ≠ .untrusted ∧ (start x).data = v.data) ∨
    (∃ e ∈ menu, (eval start e).label.trust = .trusted ∧ (eval start e).data = v.data)

section Steps
variable {start vars : Variable → Value Label} {menu : List Expr} {v : Value Label} {a b : Label}

theorem join_trusted : (join a b).trust = .trusted ↔ a.trust = .trusted ∧ b.trust = .trusted := by
  cases h : a.trust <;> cases g : b.trust <;> simp [join, Trust.worst, h, g]

theorem join_untrusted : (join a b).trust = .untrusted ↔ a.trust = .untrusted ∨ b.trust = .untrusted := by
  cases h : a.trust <;> cases g : b.trust <;> simp [join, Trust.worst, h, g]

theorem computed_trusted : (computed a).trust = .trusted ↔ a.trust = .trusted := by simp [computed]

theorem computed_untrusted : (computed a).trust = .untrusted ↔ a.trust ≠ .trusted := by simp [computed]

theorem picked_trusted :
    (v.picked a).label.trust = .trusted ↔ v.label.trust = .trusted ∧ a.trust = .trusted := by
  simp [Value.picked, join_trusted, selected]

theorem OnMenu.picked (h : OnMenu start menu v) : OnMenu start menu (v.picked a) :=
  fun fine => h fun bad => fine (join_untrusted.mpr (.inl bad))

/-- If `now` is trusted, so was `before`, with the same data. -/
def Unchanged (before now : Value Label) : Prop :=
  now.label.trust = .trusted → before.label.trust = .trusted ∧ before.data = now.data

theorem eval_unchanged (h : ∀ x, Unchanged (start x) (vars x)) (e : Expr) :
    Unchanged (eval start e) (eval vars e) := by
  induction e with
  | literal => exact fun h => ⟨h, rfl⟩
  | read x => exact h x
  | compute _ _ _ a b =>
    simp only [Unchanged, eval, computed_trusted, join_trusted] at a b ⊢
    grind
  | choose _ _ _ test a b =>
    simp only [Unchanged, eval, picked_trusted] at test a b ⊢
    simp only [Value.picked]
    grind

theorem eval_onMenu (same : ∀ x, Unchanged (start x) (vars x)) (on : ∀ x, OnMenu start menu (vars x))
    (e : Expr) (sub : e.parts ⊆ menu) : OnMenu start menu (eval vars e) := by
  induction e with
  | literal n => exact fun _ => .inr ⟨.literal n, sub (.head _), rfl, rfl⟩
  | read x => exact on x
  | compute f a b =>
    refine fun fine => .inr ⟨.compute f a b, sub (.head _), eval_unchanged same _ ?_⟩
    simpa [eval, computed_untrusted, computed_trusted] using fine
  | choose _ _ _ _ a b =>
    simp only [Expr.parts, List.cons_subset, List.append_subset] at sub
    simp only [eval]
    split
    · exact (a sub.2.2.1).picked
    · exact (b sub.2.2.2).picked

def Steered (start : State Label) (menu : List Expr) (s : State Label) : Prop :=
  (∀ x, Unchanged (start.vars x) (s.vars x)) ∧ (∀ x, OnMenu start.vars menu (s.vars x)) ∧
  ∀ call ∈ s.trace, call ∈ start.trace ∨ OnMenu start.vars menu call.argument

theorem Steered.set {start s : State Label} (h : Steered start menu s) (x : Variable)
    (steered : a.trust ≠ .trusted) (on : OnMenu start.vars menu v) :
    Steered start menu (s.set x (v.picked a)) := by
  refine ⟨fun y => ?_, fun y => ?_, h.2.2⟩ <;> simp only [State.set] <;> split
  · exact fun trusted => absurd (picked_trusted.mp trusted).2 steered
  · exact h.1 y
  · exact on.picked
  · exact h.2.1 y

theorem Steered.raise {start s : State Label} (h : Steered start menu s) (xs : List Variable) :
    Steered start menu (s.raise xs a) := by
  refine ⟨fun y => ?_, fun y => ?_, h.2.2⟩ <;> simp only [State.raise] <;> split
  · exact fun trusted => h.1 y (picked_trusted.mp trusted).1
  · exact h.1 y
  · exact (h.2.1 y).picked
  · exact h.2.1 y

theorem exec_steered {source world} {start : State Label} (fuel : Nat) :
    ∀ (pc : Label) c s, pc.trust ≠ .trusted → c.parts ⊆ menu → Steered start menu s →
      Steered start menu (exec source world fuel pc c s).state := by
  induction fuel with
  | zero => exact fun _ _ _ _ _ h => h
  | succ n ih =>
    intro pc c s steered sub h
    cases c with
    | pass => exact h
    | assign x e => exact h.set x steered (eval_onMenu h.1 h.2.1 e sub)
    | call x tool e =>
      simp only [exec]
      split
      · have after (n : Int) := h.set x steered
          (v := ⟨n, join (source tool) (computed ((eval s.vars e).picked pc).label)⟩)
          (by simp [OnMenu, join_untrusted, computed_untrusted, picked_trusted, steered])
        refine ⟨(after _).1, (after _).2.1, List.forall_mem_append.mpr ⟨h.2.2, ?_⟩⟩
        exact List.forall_mem_singleton.mpr (.inr (eval_onMenu h.1 h.2.1 e sub).picked)
      · exact h
    | seq =>
      obtain ⟨a, b⟩ := List.append_subset.mp sub
      exact andThen_keeps (ih _ _ _ steered a h) (ih _ _ · steered b)
    | branch =>
      simp only [Stmt.parts, List.append_subset] at sub
      refine andThen_keeps (ih _ _ _ (fun h => steered (join_trusted.mp h).1) ?_ h) fun _ h => h.raise _
      split
      · exact sub.2.1
      · exact sub.2.2
    | loop => exact ih _ _ _ steered (by simp_all [Stmt.parts]) h

end Steps

/-- Under a condition that is not trusted, each variable and each new call's argument is either
untrusted or on the menu. The menu reads no untrusted data and does not grow with the fuel. -/
theorem chosen_only_picks (source : Tool → Label) (world : World Label) (fuel : Nat) {pc : Label}
    (steered : pc.trust ≠ .trusted) (c : Stmt) (start : State Label) :
    let after := (exec source world fuel pc c start).state
    (∀ x, OnMenu start.vars c.parts (after.vars x)) ∧
    ∀ call ∈ after.trace, call ∈ start.trace ∨ OnMenu start.vars c.parts call.argument :=
  (exec_steered fuel pc c start steered (List.Subset.refl _)
    ⟨fun _ h => ⟨h, rfl⟩, fun x h => .inl ⟨x, h, rfl⟩, fun _ => .inl⟩).2

end CamelDeep
