/-! The decision of `camel_deep/policy/decide.py`, for any kind of request and any way to match. -/

namespace CamelDeep

/-- `always` is an `ask` with `always = true`. -/
inductive Kind | allow | ask | always | deny
  deriving DecidableEq

inductive Verdict | deny | ask | allow
  deriving DecidableEq

/-- How much a verdict permits. -/
def Verdict.rank : Verdict → Nat
  | .deny => 0 | .ask => 1 | .allow => 2

structure Rule (Request : Type) where
  kind : Kind
  applies : Request → Bool

variable {Request : Type}

def matched (kind : Kind) (rules : List (Rule Request)) (request : Request) : Bool :=
  rules.any fun rule => rule.kind = kind && rule.applies request

def verdict (rules : List (Rule Request)) (request : Request) : Verdict :=
  if matched .deny rules request then .deny
  else if matched .allow rules request then
    if matched .always rules request then .ask else .allow
  else if matched .ask rules request then .ask
  else .deny

variable {rules others : List (Rule Request)} {rule : Rule Request} {request : Request} {kind : Kind}

theorem matched_iff : matched kind rules request ↔ ∃ r ∈ rules, r.kind = kind ∧ r.applies request := by
  simp [matched]

theorem matched_cons : matched kind (rule :: rules) request =
    (rule.kind = kind && rule.applies request || matched kind rules request) := rfl

/-- A call that no `allow` or plain `ask` matches is denied. -/
theorem default_deny (none : ∀ r ∈ rules, r.kind = .allow ∨ r.kind = .ask → ¬ r.applies request) :
    verdict rules request = .deny := by
  grind [verdict, matched_iff]

/-- A call that a `deny` matches is denied, whatever else matches. -/
theorem deny_wins (member : rule ∈ rules) (denies : rule.kind = .deny) (applies : rule.applies request) :
    verdict rules request = .deny := by
  simp [verdict, matched_iff.mpr ⟨rule, member, denies, applies⟩]

/-- Exactly when a call runs with nobody asked. -/
theorem allowed_iff : verdict rules request = .allow ↔
    matched .allow rules request ∧ ¬ matched .deny rules request ∧ ¬ matched .always rules request := by
  grind [verdict]

/-- Neither the order of the rules matters, nor how often one is repeated. -/
theorem order_independent (same : ∀ r, r ∈ rules ↔ r ∈ others) :
    verdict rules request = verdict others request := by
  have : ∀ kind, matched kind rules request = matched kind others request := fun _ =>
    Bool.eq_iff_iff.mpr (by simp only [matched_iff, same])
  simp only [verdict, this]

theorem deny_only_narrows (denies : rule.kind = .deny) :
    (verdict (rule :: rules) request).rank ≤ (verdict rules request).rank := by
  simp only [verdict, matched_cons, denies]
  grind [Verdict.rank]

theorem always_only_narrows (always : rule.kind = .always) :
    (verdict (rule :: rules) request).rank ≤ (verdict rules request).rank := by
  simp only [verdict, matched_cons, always]
  grind [Verdict.rank]

theorem allow_only_widens (allows : rule.kind = .allow) :
    (verdict rules request).rank ≤ (verdict (rule :: rules) request).rank := by
  simp only [verdict, matched_cons, allows]
  grind [Verdict.rank]

theorem ask_only_widens (asks : rule.kind = .ask) :
    (verdict rules request).rank ≤ (verdict (rule :: rules) request).rank := by
  simp only [verdict, matched_cons, asks]
  grind [Verdict.rank]

/-- Each kind of rule can change a verdict, so none of these bounds is an equality in disguise. -/
example : ([[], [.always], [.ask], [.allow, .ask], [.always, .allow], [.deny, .allow]].map
    fun kinds => verdict (kinds.map (⟨·, fun _ => true⟩)) ()) =
    [.deny, .deny, .ask, .allow, .ask, .deny] := by decide

end CamelDeep
