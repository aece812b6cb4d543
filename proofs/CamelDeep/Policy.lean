import CamelDeep.Decision
import CamelDeep.Noninterference

/-! The real labels, a part of the policy format, and noninterference for a policy in that part. -/

namespace CamelDeep

inductive Trust | trusted | chosen | untrusted
  deriving DecidableEq

def Trust.rank : Trust → Nat
  | .trusted => 0 | .chosen => 1 | .untrusted => 2

def Trust.worst : Trust → Trust → Trust
  | .trusted, t | t, .trusted => t
  | .chosen, .chosen => .chosen
  | _, _ => .untrusted

/-- Origins are left out, since no decision reads them. Classes and people are numbered. -/
structure Label where
  trust : Trust
  classes : List Nat := []
  /-- `none` is anyone. -/
  readers : Option (List Nat) := none

instance : Labels Label where
  clean := { trust := .trusted }
  join a b := {
    trust := a.trust.worst b.trust
    classes := a.classes ++ b.classes.filter (· ∉ a.classes)
    readers := match a.readers, b.readers with
      | none, r | r, none => r
      | some r, some s => some (r.filter (· ∈ s)) }
  selected a := { a with trust := if a.trust = .trusted then .trusted else .chosen }
  computed a := { a with trust := if a.trust = .trusted then .trusted else .untrusted }

/-- A rule's `trust` and `accepts`. `trust = "any"` is `untrusted`. -/
structure Flow where
  trust : Trust := .trusted
  accepts : List Nat := []

def Flow.admits (flow : Flow) (label : Label) : Bool :=
  label.trust.rank ≤ flow.trust.rank && label.classes.all (· ∈ flow.accepts)

/-- What a flow admits is an observer, unless it is `chosen`, which exists to let data steer. -/
def Flow.observer (flow : Flow) (strict : flow.trust ≠ .chosen) : Observer Label where
  sees := flow.admits
  of_join {a b} := by
    have : a.trust.rank ≤ (a.trust.worst b.trust).rank ∧ b.trust.rank ≤ (a.trust.worst b.trust).rank := by
      cases a.trust <;> cases b.trust <;> decide
    simp only [admits, Labels.join]
    grind
  of_selected {a} := by
    cases h : flow.trust <;> cases g : a.trust <;> simp_all [admits, Labels.selected, Trust.rank]
  of_computed {a} := by
    cases h : flow.trust <;> cases g : a.trust <;> simp_all [admits, Labels.computed, Trust.rank]

/-- So is what one person may read. -/
def readerObserver (person : Nat) : Observer Label where
  sees label := label.readers.all (·.contains person)
  of_join {a b} := by
    cases h : a.readers <;> cases g : b.readers <;> simp [Labels.join, h, g]
  of_selected := by simp [Labels.selected]
  of_computed := by simp [Labels.computed]

/-- One table of a policy file, for tools that take one integer. -/
structure Table where
  kind : Kind
  tools : List Tool
  flow : Flow := {}
  carrying : Option (List Nat) := none
  min : Option Int := none
  max : Option Int := none
  maxCalls : Option Nat := none

def Table.grants (table : Table) : Bool := table.kind = .allow || table.kind = .ask

/-- All of `faults` and `catches` in `camel_deep/policy/match.py` but `max_calls`. -/
def Table.fits (table : Table) (call : Call Label) : Bool :=
  call.tool ∈ table.tools &&
  table.min.all (· ≤ call.argument.data) && table.max.all (call.argument.data ≤ ·) &&
  if table.grants then table.flow.admits call.conditions && table.flow.admits call.argument.label
  else table.carrying.all (·.any (· ∈ call.argument.label.classes))

/-- A request is a call and the calls that have run before it. -/
def Table.rule (table : Table) : Rule (List (Call Label) × Call Label) :=
  ⟨table.kind, fun (earlier, call) => table.fits call && table.maxCalls.all (earlier.countP table.fits < ·)⟩

def judge (policy : List Table) (earlier : List (Call Label)) (call : Call Label) : Verdict :=
  verdict (policy.map (·.rule)) (earlier, call)

/-- The gate runs nothing that the policy denies. A person may answer an `ask` in any way. -/
def World.Obeys (world : World Label) (policy : List Table) : Prop :=
  ∀ earlier call, world.permits earlier call → judge policy earlier call ≠ .deny

/-- No rule that grants `sink` admits a label that the observer does not see. -/
def Confines (policy : List Table) (sink : Tool) (o : Observer Label) : Prop :=
  ∀ table ∈ policy, table.grants → sink ∈ table.tools → ∀ label, table.flow.admits label → o.sees label

theorem guards_of_policy {policy sink o} {world : World Label} (confines : Confines policy sink o)
    (obeys : world.Obeys policy) : o.Guards world sink := by
  intro earlier call tool permitted
  refine Decidable.byContradiction fun hidden => obeys earlier call permitted (default_deny ?_)
  intro rule member kind applies
  obtain ⟨table, listed, rfl⟩ := List.mem_map.mp member
  have grants : table.grants := by simpa [Table.grants, Table.rule] using kind
  have := confines table listed grants
  simp [Table.rule, Table.fits, grants] at applies
  grind

/-- From the policy to the sink: data that no rule for `sink` admits changes none of its calls. -/
theorem policy_noninterference (o : Observer Label) {policy : List Table} {source : Tool → Label}
    {w₁ w₂ : World Label} {in₁ in₂ : Variable → Value Label} {sink : Tool}
    (confines : Confines policy sink o) (obeys₁ : w₁.Obeys policy) (obeys₂ : w₂.Obeys policy)
    (inputs : ∀ x, o.Same (in₁ x) (in₂ x)) (answers : o.SameAnswers source w₁ w₂)
    (plan : Stmt) (fuel₁ fuel₂ : Nat) :
    let r₁ := run source w₁ fuel₁ plan in₁
    let r₂ := run source w₂ fuel₂ plan in₂
    SameUntilStop r₁.status r₂.status (r₁.callsTo sink) (r₂.callsTo sink) :=
  sink_noninterference o inputs answers (guards_of_policy confines obeys₁)
    (guards_of_policy confines obeys₂) plan fuel₁ fuel₂

end CamelDeep
