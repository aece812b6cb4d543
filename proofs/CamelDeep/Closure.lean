import CamelDeep.Team

/-! The closure of a set of capabilities, as a program, and that it is exactly what is derivable. -/

namespace CamelDeep

def Implication.ready (held : List Capability) (r : Implication) : Bool :=
  r.needs.all (· ∈ held)

/-- Apply a rule that is ready and set it aside, at most `rounds` times. -/
def saturate : (rounds : Nat) → List Implication → List Capability → List Capability
  | 0, _, held => held
  | rounds + 1, waiting, held =>
    match waiting.find? (·.ready held) with
    | none => held
    | some r => saturate rounds (waiting.erase r) (r.gives :: held)

def closure (rules : List Implication) (granted : List Capability) : List Capability :=
  saturate rules.length rules granted

variable {rules waiting : List Implication} {granted held : List Capability} {c : Capability}

theorem saturate_sound {rounds : Nat} (sub : waiting ⊆ rules)
    (old : ∀ c ∈ held, Derivable rules granted c) :
    ∀ c ∈ saturate rounds waiting held, Derivable rules granted c := by
  fun_induction saturate rounds waiting held with
  | case1 | case2 => exact old
  | case3 _ waiting held r found ih =>
    have ready : ∀ c ∈ r.needs, c ∈ held := by simpa [Implication.ready] using List.find?_some found
    refine ih (fun _ h => sub (List.mem_of_mem_erase h)) (List.forall_mem_cons.mpr ⟨?_, old⟩)
    exact .implied (sub (List.mem_of_find?_eq_some found)) fun c h => old c (ready c h)

theorem saturate_closed {rounds : Nat} (enough : waiting.length ≤ rounds) :
    held ⊆ saturate rounds waiting held ∧ ∀ r ∈ waiting,
      (∀ c ∈ r.needs, c ∈ saturate rounds waiting held) → r.gives ∈ saturate rounds waiting held := by
  fun_induction saturate rounds waiting held with
  | case1 => simp_all
  | case2 _ waiting held none =>
    refine ⟨List.Subset.refl _, fun r member ready => ?_⟩
    exact absurd (by simpa [Implication.ready] using ready) (List.find?_eq_none.mp none r member)
  | case3 _ waiting held r found ih =>
    have shorter := List.length_erase_of_mem (List.mem_of_find?_eq_some found)
    obtain ⟨kept, closed⟩ := ih (by omega)
    refine ⟨fun _ h => kept (.tail _ h), fun other member ready => ?_⟩
    by_cases same : other = r
    · exact same ▸ kept (.head _)
    · exact closed other ((List.mem_erase_of_ne same).mpr member) ready

/-- The closure invents nothing, whatever cycles the rules have. -/
theorem closure_sound : c ∈ closure rules granted → Derivable rules granted c :=
  saturate_sound (List.Subset.refl _) (fun _ => .given) c

/-- The closure misses nothing. -/
theorem closure_complete (derived : Derivable rules granted c) : c ∈ closure rules granted := by
  obtain ⟨kept, closed⟩ := saturate_closed (waiting := rules) (held := granted) (Nat.le_refl _)
  induction derived with
  | given member => exact kept member
  | implied rule _ needs => exact closed _ rule needs

theorem safe_iff_closure (team : Team) :
    team.Safe ↔ ∀ c ∈ team.forbid, c ∉ closure team.rules team.agents.flatten :=
  ⟨fun safe c h inside => safe c h (closure_sound inside),
   fun clear c h derived => clear c h (closure_complete derived)⟩

instance (team : Team) : Decidable team.Safe := decidable_of_iff _ (safe_iff_closure team).symm

/-- No team has both kinds of certificate. -/
theorem unsafe_iff_not_safe (team : Team) : team.Unsafe ↔ ¬ team.Safe := by
  simp [Team.Unsafe, Team.Safe]

/-- Two agents that are each safe alone can be unsafe together. -/
theorem safety_does_not_compose : ∃ rules forbid reader sender,
    Team.Safe ⟨[reader], rules, forbid⟩ ∧ Team.Safe ⟨[sender], rules, forbid⟩ ∧
    ¬ Team.Safe ⟨[reader, sender], rules, forbid⟩ :=
  ⟨[⟨[0, 1], 2⟩], [2], [0], [1], by decide⟩

/-- Nor is it enough to check each pair. -/
theorem pairs_are_not_enough : ∃ rules forbid a b c,
    Team.Safe ⟨[a, b], rules, forbid⟩ ∧ Team.Safe ⟨[a, c], rules, forbid⟩ ∧
    Team.Safe ⟨[b, c], rules, forbid⟩ ∧ ¬ Team.Safe ⟨[a, b, c], rules, forbid⟩ :=
  ⟨[⟨[0, 1, 2], 3⟩], [3], [0], [1], [2], by decide⟩

/-- Any part of a safe team is safe, so one check covers whichever agents a run starts. -/
theorem part_of_safe_is_safe {team : Team} {part : List (List Capability)} (safe : team.Safe)
    (within : part.flatten ⊆ team.agents.flatten) : Team.Safe { team with agents := part } := by
  intro c forbidden derived
  refine safe c forbidden ?_
  clear forbidden
  induction derived with
  | given member => exact .given (within member)
  | implied rule _ needs => exact .implied rule needs

/-- A cycle that nothing leads into gives nothing. Once entered, it gives all of itself. -/
example : closure [⟨[1], 2⟩, ⟨[2], 1⟩] [0] = [0] := by decide
example : closure [⟨[1], 2⟩, ⟨[2], 1⟩, ⟨[0], 1⟩] [0] = [1, 2, 1, 0] := by decide

end CamelDeep
