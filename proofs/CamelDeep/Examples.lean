import CamelDeep.Chosen

/-! The hypotheses of noninterference can be met, by runs that make calls, and no more can be said. -/

namespace CamelDeep.Examples

abbrev inbox : Tool := 0
abbrev send : Tool := 1

/-- Anything may go to `inbox`. Only data of at most this trust, with no class, may go to `send`. -/
def policy (trust : Trust) : List Table :=
  [{ kind := .allow, tools := [inbox], flow := ⟨.untrusted, [0]⟩ },
   { kind := .allow, tools := [send], flow := { trust } }]

def source (tool : Tool) : Label := { trust := if tool = inbox then .untrusted else .trusted }

def world (trust : Trust) (secret : Int) : World Label where
  permits earlier call := judge (policy trust) earlier call = .allow
  answer _ tool n := if tool = inbox then secret else n

def zeros : Variable → Value Label := fun _ => ⟨0, Labels.clean⟩

/-- `s = inbox(0); send(7)`, then the rest. `s` is variable 0. -/
def after (rest : Stmt) : Stmt := .seq (.call 0 inbox (.literal 0)) (.seq (.call 9 send (.literal 7)) rest)

def sent (trust : Trust) (secret : Int) (rest : Stmt) : Status × List Int :=
  let outcome := run source (world trust secret) 20 (after rest) zeros
  (outcome.status, (outcome.callsTo send).map (·.argument.data))

/-- Every hypothesis holds of this policy, for any two secrets. -/
theorem secrets_do_not_reach_send (plan : Stmt) (secret₁ secret₂ : Int) (fuel₁ fuel₂ : Nat) :
    let r₁ := run source (world .trusted secret₁) fuel₁ plan zeros
    let r₂ := run source (world .trusted secret₂) fuel₂ plan zeros
    SameUntilStop r₁.status r₂.status (r₁.callsTo send) (r₂.callsTo send) := by
  have obeys (secret) : (world .trusted secret).Obeys (policy .trusted) := by
    simp +contextual [World.Obeys, world]
  refine policy_noninterference (Flow.observer {} (by decide)) ?_ (obeys _) (obeys _) (fun _ _ => rfl) ?_ ..
  · simp [Confines, policy, Flow.observer, send, inbox]
  · intro tool seen _ _ _ _
    have : tool ≠ inbox := by rintro rfl; revert seen; decide
    simp [world, this]

/-- `if s: x = 1`, then `send(x)`. -/
def implicitFlow : Stmt := .seq (.branch (.read 0) (.assign 1 (.literal 1)) .pass) (.call 9 send (.read 1))

/-- The branch that is not taken counts too. -/
example : sent .trusted 0 implicitFlow = (.denied, [7]) ∧ sent .trusted 1 implicitFlow = (.denied, [7]) := by
  decide

/-- `while s: pass`, then `send(8)`. -/
def spin : Stmt := .seq (.loop (.read 0) .pass) (.call 9 send (.literal 8))

/-- Whether a run gets to its end can depend on a secret. -/
theorem stopping_is_visible :
    sent .trusted 0 spin = (.done, [7, 8]) ∧ sent .trusted 1 spin = (.outOfFuel, [7]) := by decide

/-- A rule that admits `chosen` lets untrusted data change a call. -/
theorem chosen_interferes :
    sent .chosen 0 implicitFlow = (.done, [7, 0]) ∧ sent .chosen 1 implicitFlow = (.done, [7, 1]) := by decide

/-- `while s: x = x + 1; s = s - 1`, then `send(x)`. Counting up to the secret is denied. -/
example : sent .chosen 2 (.seq (.loop (.read 0) (.seq
      (.assign 1 (.compute (· + ·) (.read 1) (.literal 1)))
      (.assign 0 (.compute (· - ·) (.read 0) (.literal 1)))))
    (.call 9 send (.read 1))) = (.denied, [7]) := by decide

end CamelDeep.Examples
