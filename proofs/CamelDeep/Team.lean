/-! What it means for a team to be safe, and the two checks that a certificate runs. -/

namespace CamelDeep

/-- Capabilities are numbered. -/
abbrev Capability := Nat

/-- One `[[implies]]`: whoever holds all of `needs` also holds `gives`. -/
structure Implication where
  needs : List Capability
  gives : Capability
  deriving DecidableEq

/-- What follows from `granted` in finitely many steps. A cycle alone derives nothing. -/
inductive Derivable (rules : List Implication) (granted : List Capability) : Capability → Prop
  | given {c} : c ∈ granted → Derivable rules granted c
  | implied {r} : r ∈ rules → (∀ c ∈ r.needs, Derivable rules granted c) →
      Derivable rules granted r.gives

structure Team where
  /-- The capabilities of each agent. -/
  agents : List (List Capability)
  rules : List Implication
  forbid : List Capability

/-- Nothing forbidden follows from all that the agents hold between them. -/
def Team.Safe (team : Team) : Prop :=
  ∀ c ∈ team.forbid, ¬ Derivable team.rules team.agents.flatten c

/-- Something forbidden does follow. -/
def Team.Unsafe (team : Team) : Prop :=
  ∃ c ∈ team.forbid, Derivable team.rules team.agents.flatten c

/-- The set `inside` holds all that is granted, no rule leads out of it, and it holds nothing
forbidden. -/
def Team.fencedBy (team : Team) (inside : Capability → Bool) : Bool :=
  team.agents.all (·.all inside) &&
  team.rules.all (fun r => !r.needs.all inside || inside r.gives) &&
  team.forbid.all (!inside ·)

theorem Team.safe_of_fence (team : Team) (inside : Capability → Bool)
    (checked : team.fencedBy inside = true) : team.Safe := by
  simp only [fencedBy, Bool.and_eq_true, List.all_eq_true] at checked
  obtain ⟨⟨granted, closed⟩, clear⟩ := checked
  have within : ∀ c, Derivable team.rules team.agents.flatten c → inside c = true := by
    intro c derived
    induction derived with
    | given held =>
      obtain ⟨agent, member, own⟩ := List.mem_flatten.mp held
      exact granted agent member _ own
    | implied rule _ needs => simpa [List.all_eq_true.mpr needs] using closed _ rule
  intro c forbidden derived
  simpa [within c derived] using clear c forbidden

/-- Go through the rules once, in order, and apply each that is ready. The bits of a number are
the set that is held, because the kernel is quick with numbers. -/
def sweep : List Implication → Nat → Nat
  | [], held => held
  | r :: rest, held =>
    match r.needs.all held.testBit with
    | true => sweep rest (held ||| 2 ^ r.gives)
    | false => sweep rest held

/-- One sweep reaches something forbidden. So the rules must be listed in an order that works. -/
def Team.breached (team : Team) : Bool :=
  team.forbid.any (sweep team.rules (team.agents.flatten.foldr (fun c s => s ||| 2 ^ c) 0)).testBit

theorem Team.unsafe_of_breach (team : Team) (checked : team.breached = true) : team.Unsafe := by
  let Follows (held : Nat) := ∀ c, held.testBit c → Derivable team.rules team.agents.flatten c
  have add : ∀ held c, Follows held → Derivable team.rules team.agents.flatten c →
      Follows (held ||| 2 ^ c) := by
    intro held c old new d bit
    simp only [Nat.testBit_or, Nat.testBit_two_pow, Bool.or_eq_true, decide_eq_true_eq] at bit
    exact bit.elim (old d) (· ▸ new)
  have start : ∀ cs : List Capability, cs ⊆ team.agents.flatten →
      Follows (cs.foldr (fun c s => s ||| 2 ^ c) 0) := by
    intro cs sub
    induction cs with
    | nil => intro c bit; simp at bit
    | cons c cs ih =>
      obtain ⟨head, tail⟩ := List.cons_subset.mp sub
      exact add _ _ (ih tail) (.given head)
  have swept : ∀ rules, rules ⊆ team.rules → ∀ held, Follows held → Follows (sweep rules held) := by
    intro rules sub
    induction rules with
    | nil => exact fun _ old => old
    | cons r rest ih =>
      obtain ⟨head, tail⟩ := List.cons_subset.mp sub
      intro held old
      unfold sweep
      split
      next ready =>
        exact ih tail _ (add _ _ old (.implied head fun c h => old c (List.all_eq_true.mp ready c h)))
      next => exact ih tail _ old
  obtain ⟨c, forbidden, bit⟩ := List.any_eq_true.mp checked
  exact ⟨c, forbidden, swept _ (List.Subset.refl _) _ (start _ (List.Subset.refl _)) c bit⟩

end CamelDeep
