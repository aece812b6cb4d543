/-! A core of the plan language, and the monitor that labels it as `camel_deep/plan/` does. -/

namespace CamelDeep

/-- The operations of `camel_deep/labels.py`. No law is assumed of them. -/
class Labels (L : Type) where
  clean : L
  join : L → L → L
  /-- What a label adds to a value that it only helped to pick. -/
  selected : L → L
  /-- The label of a value computed from one with this label. -/
  computed : L → L

open Labels

abbrev Variable := Nat
abbrev Tool := Nat

inductive Expr
  | literal (n : Int)
  | read (x : Variable)
  /-- Any pure operator. -/
  | compute (operator : Int → Int → Int) (a b : Expr)
  /-- `a if test else b` -/
  | choose (test a b : Expr)

inductive Stmt
  | pass
  | assign (x : Variable) (e : Expr)
  /-- `x = tool(e)` -/
  | call (x : Variable) (tool : Tool) (e : Expr)
  | seq (first second : Stmt)
  | branch (test : Expr) (yes no : Stmt)
  | loop (test : Expr) (body : Stmt)

/-- The variables that a statement might assign, from its source alone. -/
def Stmt.assigns : Stmt → List Variable
  | .pass => []
  | .assign x _ | .call x _ _ => [x]
  | .seq a b | .branch _ a b => a.assigns ++ b.assigns
  | .loop _ body => body.assigns

structure Value (L : Type) where
  data : Int
  label : L

/-- A call as the gate sees it. The argument's label includes the conditions. -/
structure Call (L : Type) where
  tool : Tool
  argument : Value L
  conditions : L

/-- All that is outside the plan. Both functions also get the calls that have run so far. -/
structure World (L : Type) where
  permits : List (Call L) → Call L → Bool
  answer : List (Call L) → Tool → Int → Int

structure State (L : Type) where
  vars : Variable → Value L
  /-- The calls that have run, oldest first. -/
  trace : List (Call L)

inductive Status | done | denied | outOfFuel
  deriving DecidableEq

structure Outcome (L : Type) where
  status : Status
  state : State L

variable {L : Type}

def State.set (s : State L) (x : Variable) (v : Value L) : State L :=
  { s with vars := fun y => if y = x then v else s.vars y }

/-- Nothing runs after a stop. -/
def Outcome.andThen (first : Outcome L) (rest : State L → Outcome L) : Outcome L :=
  if first.status = .done then rest first.state else first

variable [Labels L]

def Value.picked (v : Value L) (chooser : L) : Value L := ⟨v.data, join v.label (selected chooser)⟩

/-- Put a condition onto variables, whether or not they were assigned. -/
def State.raise (s : State L) (xs : List Variable) (condition : L) : State L :=
  { s with vars := fun y => if y ∈ xs then (s.vars y).picked condition else s.vars y }

def eval (vars : Variable → Value L) : Expr → Value L
  | .literal n => ⟨n, clean⟩
  | .read x => vars x
  | .compute operator a b =>
    let a := eval vars a
    let b := eval vars b
    ⟨operator a.data b.data, computed (join a.label b.label)⟩
  | .choose test a b =>
    let test := eval vars test
    (if test.data ≠ 0 then eval vars a else eval vars b).picked test.label

/-- Run a statement under the conditions `pc`. `source` gives the label that the policy puts on
each tool's results. `fuel` bounds the depth, so a run that never ends is seen through all of its
finite beginnings. -/
def exec (source : Tool → L) (world : World L) : (fuel : Nat) → (pc : L) → Stmt → State L → Outcome L
  | 0, _, _, s => ⟨.outOfFuel, s⟩
  | _ + 1, _, .pass, s => ⟨.done, s⟩
  | _ + 1, pc, .assign x e, s => ⟨.done, s.set x ((eval s.vars e).picked pc)⟩
  | _ + 1, pc, .call x tool e, s =>
    let call : Call L := ⟨tool, (eval s.vars e).picked pc, pc⟩
    if world.permits s.trace call then
      let result : Value L :=
        ⟨world.answer s.trace tool call.argument.data, join (source tool) (computed call.argument.label)⟩
      ⟨.done, { s.set x (result.picked pc) with trace := s.trace ++ [call] }⟩
    else ⟨.denied, s⟩
  | fuel + 1, pc, .seq first second, s =>
    (exec source world fuel pc first s).andThen (exec source world fuel pc second)
  | fuel + 1, pc, .branch test yes no, s =>
    let test := eval s.vars test
    (exec source world fuel (join pc (selected test.label)) (if test.data ≠ 0 then yes else no) s).andThen
      fun s => ⟨.done, s.raise (yes.assigns ++ no.assigns) test.label⟩
  | fuel + 1, pc, .loop test body, s =>
    exec source world fuel pc (.branch test (.seq body (.loop test body)) .pass) s

/-- Run a whole plan from its inputs. -/
def run (source : Tool → L) (world : World L) (fuel : Nat) (plan : Stmt) (inputs : Variable → Value L) :
    Outcome L :=
  exec source world fuel clean plan ⟨inputs, []⟩

def Outcome.callsTo (outcome : Outcome L) (sink : Tool) : List (Call L) :=
  outcome.state.trace.filter (·.tool = sink)

end CamelDeep
