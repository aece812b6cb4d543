import CamelDeep.Plan

/-! Termination-insensitive noninterference, on traces, for any labels. The definitions come first
and the two results last. Between them are the steps of the proof. -/

namespace CamelDeep
open Labels

variable {L : Type} [Labels L]

/-- A set of labels, such that nothing made from a label outside it is inside it. -/
structure Observer (L : Type) [Labels L] where
  sees : L → Bool
  of_join : ∀ {a b}, sees (join a b) → sees a ∧ sees b
  of_selected : ∀ {a}, sees (selected a) → sees a
  of_computed : ∀ {a}, sees (computed a) → sees a

/-- Each level of any lattice is an observer, if selecting and computing never lower a label. -/
def Observer.atLevel (le : L → L → Bool) (level : L)
    (trans : ∀ {a b c}, le a b → le b c → le a c)
    (upper : ∀ a b, le a (join a b) ∧ le b (join a b))
    (rising : ∀ a, le a (selected a) ∧ le a (computed a)) : Observer L where
  sees := (le · level)
  of_join h := ⟨trans (upper _ _).1 h, trans (upper _ _).2 h⟩
  of_selected h := trans (rising _).1 h
  of_computed h := trans (rising _).2 h

namespace Observer
variable (o : Observer L)

/-- The calls that the observer sees. -/
def view (trace : List (Call L)) : List (Call L) := trace.filter (o.sees ·.argument.label)

/-- Two values are equal, unless both are hidden. -/
def Same (v w : Value L) : Prop := o.sees v.label ∨ o.sees w.label → v = w

/-- A tool whose source is seen answers alike in both worlds, after the same visible calls. That is,
the policy's sources tell the truth. Other tools, and the two gates, may differ in any way. -/
def SameAnswers (source : Tool → L) (w₁ w₂ : World L) : Prop :=
  ∀ tool, o.sees (source tool) → ∀ t₁ t₂ n, o.view t₁ = o.view t₂ → w₁.answer t₁ tool n = w₂.answer t₂ tool n

/-- The gate lets a call to `sink` run only if the observer sees it. -/
def Guards (world : World L) (sink : Tool) : Prop :=
  ∀ trace call, call.tool = sink → world.permits trace call → o.sees call.argument.label

end Observer

/-- Two runs finished with the same calls, or one stopped early and had made the first of the other's. -/
def SameUntilStop {α : Type} (status₁ status₂ : Status) (calls₁ calls₂ : List α) : Prop :=
  (status₁ = .done ∧ status₂ = .done ∧ calls₁ = calls₂) ∨
  (status₁ ≠ .done ∧ calls₁ <+: calls₂) ∨ (status₂ ≠ .done ∧ calls₂ <+: calls₁)

section Steps
variable {o : Observer L} {source : Tool → L} {world w₁ w₂ : World L}

def Agree (o : Observer L) (s₁ s₂ : State L) : Prop :=
  (∀ x, o.Same (s₁.vars x) (s₂.vars x)) ∧ o.view s₁.trace = o.view s₂.trace

def Related (o : Observer L) (r₁ r₂ : Outcome L) : Prop :=
  (r₁.status = .done ∧ r₂.status = .done ∧ Agree o r₁.state r₂.state) ∨
  (r₁.status ≠ .done ∧ o.view r₁.state.trace <+: o.view r₂.state.trace) ∨
  (r₂.status ≠ .done ∧ o.view r₂.state.trace <+: o.view r₁.state.trace)

theorem sees_picked {v : Value L} {l : L} (h : o.sees (v.picked l).label) : o.sees v.label ∧ o.sees l :=
  ⟨(o.of_join h).1, o.of_selected (o.of_join h).2⟩

theorem same_picked {v w : Value L} (same : o.Same v w) (l : L) : o.Same (v.picked l) (w.picked l) :=
  fun h => by rw [same (h.imp (sees_picked · |>.1) (sees_picked · |>.1))]

theorem eval_same {a b : Variable → Value L} (same : ∀ x, o.Same (a x) (b x)) (e : Expr) :
    o.Same (eval a e) (eval b e) := by
  induction e with
  | literal => exact fun _ => rfl
  | read x => exact same x
  | compute _ _ _ left right =>
    intro h
    have h := h.imp (o.of_join <| o.of_computed ·) (o.of_join <| o.of_computed ·)
    simp only [eval, left (h.imp (·.1) (·.1)), right (h.imp (·.2) (·.2))]
  | choose _ _ _ test yes no =>
    intro h
    have equal := test (h.imp (sees_picked · |>.2) (sees_picked · |>.2))
    revert h
    simp only [eval, equal]
    split
    · exact same_picked yes _
    · exact same_picked no _

omit [Labels L] in
theorem andThen_keeps {P : State L → Prop} {r : Outcome L} {k : State L → Outcome L}
    (first : P r.state) (rest : ∀ s, P s → P (k s).state) : P (r.andThen k).state := by
  unfold Outcome.andThen
  split
  · exact rest _ first
  · exact first

/-- The trace changes only by the addition of a call that the gate permitted. -/
theorem trace_induction (P : List (Call L) → Prop)
    (step : ∀ t call, P t → world.permits t call → P (t ++ [call])) (fuel : Nat) :
    ∀ pc c s, P s.trace → P (exec source world fuel pc c s).state.trace := by
  induction fuel with
  | zero => exact fun _ _ _ h => h
  | succ n ih =>
    intro pc c s h
    cases c with
    | pass | assign => exact h
    | call =>
      simp only [exec]
      split
      · exact step _ _ h ‹_›
      · exact h
    | seq => exact andThen_keeps (P := (P ·.trace)) (ih _ _ _ h) (ih _ _)
    | branch => exact andThen_keeps (P := (P ·.trace)) (ih _ _ _ h) fun _ h => h
    | loop => exact ih _ _ _ h

theorem view_grows (fuel : Nat) (pc : L) (c : Stmt) (s : State L) :
    o.view s.trace <+: o.view (exec source world fuel pc c s).state.trace :=
  .filter _ <| trace_induction (s.trace <+: ·) (fun _ _ h _ => h.trans (List.prefix_append _ _))
    fuel pc c s (List.prefix_refl _)

/-- Under a hidden condition no visible call is made, and only the foreseen variables change. -/
theorem confined (start : State L) (xs : List Variable) (fuel : Nat) :
    let P (s : State L) := o.view s.trace = o.view start.trace ∧ ∀ x, x ∉ xs → s.vars x = start.vars x
    ∀ pc c s, ¬ o.sees pc → c.assigns ⊆ xs → P s → P (exec source world fuel pc c s).state := by
  intro P
  induction fuel with
  | zero => exact fun _ _ _ _ _ h => h
  | succ n ih =>
    intro pc c s hidden sub h
    cases c with
    | pass => exact h
    | assign => exact ⟨h.1, by have := h.2; simp [Stmt.assigns] at sub; grind [exec, State.set]⟩
    | call x tool e =>
      have unseen : ¬ o.sees ((eval s.vars e).picked pc).label := fun h => hidden (sees_picked h).2
      simp only [exec]
      split
      · refine ⟨by simpa [Observer.view, unseen] using h.1, ?_⟩
        have := h.2; simp [Stmt.assigns] at sub; grind [State.set]
      · exact h
    | seq =>
      obtain ⟨a, b⟩ := List.append_subset.mp sub
      exact andThen_keeps (ih _ _ _ hidden a h) (ih _ _ · hidden b)
    | branch _ yes no =>
      obtain ⟨a, b⟩ := List.append_subset.mp sub
      refine andThen_keeps (ih _ _ _ (fun h => hidden (o.of_join h).1) (by split <;> assumption) h) ?_
      exact fun s h => ⟨h.1, fun x out => (if_neg fun inside => out (sub inside)).trans (h.2 x out)⟩
    | loop => exact ih _ _ _ hidden (by simpa [Stmt.assigns] using sub) h

theorem Related.andThen {r₁ r₂ : Outcome L} {k₁ k₂ : State L → Outcome L} (first : Related o r₁ r₂)
    (rest : ∀ s₁ s₂, Agree o s₁ s₂ → Related o (k₁ s₁) (k₂ s₂))
    (grows₁ : ∀ s, o.view s.trace <+: o.view (k₁ s).state.trace)
    (grows₂ : ∀ s, o.view s.trace <+: o.view (k₂ s).state.trace) :
    Related o (r₁.andThen k₁) (r₂.andThen k₂) := by
  rcases first with ⟨a, b, agree⟩ | ⟨stop, pre⟩ | ⟨stop, pre⟩
  · simpa [Outcome.andThen, a, b] using rest _ _ agree
  · rw [show r₁.andThen k₁ = r₁ from if_neg stop]
    exact .inr <| .inl ⟨stop, andThen_keeps (P := (_ <+: o.view ·.trace)) pre fun s h => h.trans (grows₂ s)⟩
  · rw [show r₂.andThen k₂ = r₂ from if_neg stop]
    exact .inr <| .inr ⟨stop, andThen_keeps (P := (_ <+: o.view ·.trace)) pre fun s h => h.trans (grows₁ s)⟩

theorem same_set {s₁ s₂ : State L} {v w : Value L} (agree : Agree o s₁ s₂) (same : o.Same v w)
    (x y : Variable) : o.Same ((s₁.set x v).vars y) ((s₂.set x w).vars y) := by
  simp only [State.set]
  split
  · exact same
  · exact agree.1 y

theorem call_related (answers : o.SameAnswers source w₁ w₂) {s₁ s₂ : State L} (agree : Agree o s₁ s₂)
    (n m : Nat) (pc : L) (x : Variable) (tool : Tool) (e : Expr) :
    Related o (exec source w₁ (n + 1) pc (.call x tool e) s₁) (exec source w₂ (m + 1) pc (.call x tool e) s₂) := by
  have grows₁ := view_grows (o := o) (source := source) (world := w₁) (n + 1) pc (.call x tool e) s₁
  have grows₂ := view_grows (o := o) (source := source) (world := w₂) (m + 1) pc (.call x tool e) s₂
  have same := same_picked (eval_same agree.1 e) pc
  simp only [exec] at grows₁ grows₂ ⊢
  generalize (eval s₁.vars e).picked pc = a at *
  generalize (eval s₂.vars e).picked pc = b at *
  by_cases p₁ : w₁.permits s₁.trace ⟨tool, a, pc⟩
  case neg => rw [if_neg p₁]; exact .inr <| .inl ⟨nofun, agree.2 ▸ grows₂⟩
  by_cases p₂ : w₂.permits s₂.trace ⟨tool, b, pc⟩
  case neg => rw [if_neg p₂]; exact .inr <| .inr ⟨nofun, agree.2 ▸ grows₁⟩
  rw [if_pos p₁, if_pos p₂]
  refine .inl ⟨rfl, rfl, same_set agree (same_picked (fun h => ?_) pc) x, ?_⟩
  · have h := h.imp o.of_join o.of_join
    rw [same (h.imp (o.of_computed ·.2) (o.of_computed ·.2)), answers tool (h.elim (·.1) (·.1)) _ _ _ agree.2]
  · have before := agree.2
    simp only [Observer.view, List.filter_append] at before ⊢
    by_cases h : o.sees a.label ∨ o.sees b.label
    · rw [same h, before]
    · simp [before, not_or.mp h]

/-- Two runs may take different ways at a hidden test. Raising hides all that they did there. -/
theorem hidden_branch {s₁ s₂ : State L} {l₁ l₂ pc : L} {c₁ c₂ : Stmt} {xs : List Variable} {n m : Nat}
    (agree : Agree o s₁ s₂) (hidden : ¬ (o.sees l₁ ∨ o.sees l₂))
    (sub₁ : c₁.assigns ⊆ xs) (sub₂ : c₂.assigns ⊆ xs) :
    Related o ((exec source w₁ n (join pc (selected l₁)) c₁ s₁).andThen (⟨.done, ·.raise xs l₁⟩))
      ((exec source w₂ m (join pc (selected l₂)) c₂ s₂).andThen (⟨.done, ·.raise xs l₂⟩)) := by
  have a := confined (o := o) (source := source) (world := w₁) s₁ xs n (join pc (selected l₁)) c₁ s₁
    (fun h => hidden <| .inl <| o.of_selected (o.of_join h).2) sub₁ ⟨rfl, fun _ _ => rfl⟩
  have b := confined (o := o) (source := source) (world := w₂) s₂ xs m (join pc (selected l₂)) c₂ s₂
    (fun h => hidden <| .inr <| o.of_selected (o.of_join h).2) sub₂ ⟨rfl, fun _ _ => rfl⟩
  generalize exec source w₁ n _ c₁ s₁ = r₁ at *
  generalize exec source w₂ m _ c₂ s₂ = r₂ at *
  have views := a.1.trans (agree.2.trans b.1.symm)
  by_cases d₁ : r₁.status = .done <;> by_cases d₂ : r₂.status = .done
  · simp only [Outcome.andThen, d₁, d₂, if_true]
    refine .inl ⟨rfl, rfl, fun x => ?_, views⟩
    simp only [State.raise]
    split
    · exact fun h => absurd (h.imp (sees_picked · |>.2) (sees_picked · |>.2)) hidden
    · rw [a.2 x ‹_›, b.2 x ‹_›]; exact agree.1 x
  all_goals simp [Related, Outcome.andThen, State.raise, d₁, d₂, views]

theorem exec_related (answers : o.SameAnswers source w₁ w₂) (n : Nat) : ∀ m pc c s₁ s₂, Agree o s₁ s₂ →
    Related o (exec source w₁ n pc c s₁) (exec source w₂ m pc c s₂) := by
  induction n with
  | zero => exact fun m pc c _ s₂ agree => .inr <| .inl ⟨nofun, agree.2 ▸ view_grows m pc c s₂⟩
  | succ n ih =>
    intro m pc c s₁ s₂ agree
    obtain _ | m := m
    · exact .inr <| .inr ⟨nofun, agree.2 ▸ view_grows (n + 1) pc c s₁⟩
    cases c with
    | pass => exact .inl ⟨rfl, rfl, agree⟩
    | assign x e => exact .inl ⟨rfl, rfl, same_set agree (same_picked (eval_same agree.1 e) pc) x, agree.2⟩
    | call => exact call_related answers agree ..
    | seq => exact (ih _ _ _ _ _ agree).andThen (ih _ _ _) (view_grows _ _ _) (view_grows _ _ _)
    | loop => exact ih _ _ _ _ _ agree
    | branch test yes no =>
      simp only [exec]
      by_cases h : o.sees (eval s₁.vars test).label ∨ o.sees (eval s₂.vars test).label
      · rw [eval_same agree.1 test h]
        refine (ih _ _ _ _ _ agree).andThen (fun _ _ after => .inl ⟨rfl, rfl, fun x => ?_, after.2⟩)
          (fun _ => List.prefix_refl _) (fun _ => List.prefix_refl _)
        simp only [State.raise]
        split
        · exact same_picked (after.1 x) _
        · exact after.1 x
      · exact hidden_branch agree h (by split <;> simp) (by split <;> simp)

theorem sink_is_in_view {sink : Tool} (guards : o.Guards world sink) (fuel : Nat) (plan : Stmt)
    (inputs : Variable → Value L) : (run source world fuel plan inputs).callsTo sink =
      (o.view (run source world fuel plan inputs).state.trace).filter (·.tool = sink) := by
  refine trace_induction (fun t => t.filter (·.tool = sink) = (o.view t).filter (·.tool = sink))
    (fun t call before permitted => ?_) fuel _ _ _ rfl
  have := guards t call
  simp only [Observer.view, List.filter_append] at before ⊢
  grind

end Steps

/-- Two runs of any plan, whose inputs and tools agree on what an observer sees, show it the same
calls until one stops. Each has its own fuel, so this covers a run that never ends. -/
theorem noninterference (o : Observer L) {source : Tool → L} {w₁ w₂ : World L}
    {in₁ in₂ : Variable → Value L}
    (inputs : ∀ x, o.Same (in₁ x) (in₂ x)) (answers : o.SameAnswers source w₁ w₂)
    (plan : Stmt) (fuel₁ fuel₂ : Nat) :
    let r₁ := run source w₁ fuel₁ plan in₁
    let r₂ := run source w₂ fuel₂ plan in₂
    SameUntilStop r₁.status r₂.status (o.view r₁.state.trace) (o.view r₂.state.trace) :=
  (exec_related answers fuel₁ fuel₂ clean plan ⟨in₁, []⟩ ⟨in₂, []⟩ ⟨inputs, rfl⟩).imp_left
    fun ⟨a, b, agree⟩ => ⟨a, b, agree.2⟩

/-- Two runs that agree on what a sink admits make the same calls at that sink until one stops. -/
theorem sink_noninterference (o : Observer L) {source : Tool → L} {w₁ w₂ : World L}
    {in₁ in₂ : Variable → Value L} {sink : Tool}
    (inputs : ∀ x, o.Same (in₁ x) (in₂ x)) (answers : o.SameAnswers source w₁ w₂)
    (guards₁ : o.Guards w₁ sink) (guards₂ : o.Guards w₂ sink) (plan : Stmt) (fuel₁ fuel₂ : Nat) :
    let r₁ := run source w₁ fuel₁ plan in₁
    let r₂ := run source w₂ fuel₂ plan in₂
    SameUntilStop r₁.status r₂.status (r₁.callsTo sink) (r₂.callsTo sink) := by
  simp only [sink_is_in_view guards₁, sink_is_in_view guards₂]
  rcases noninterference o inputs answers plan fuel₁ fuel₂ with ⟨a, b, same⟩ | ⟨stop, pre⟩ | ⟨stop, pre⟩
  · exact .inl ⟨a, b, congrArg _ same⟩
  · exact .inr <| .inl ⟨stop, pre.filter _⟩
  · exact .inr <| .inr ⟨stop, pre.filter _⟩

end CamelDeep
