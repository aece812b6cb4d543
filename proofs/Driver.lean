import CamelDeep
import Lean.Data.Json

/-! Runs the model for the tests in `tests/proofs/`: one JSON case a line in, one answer a line out.
No theorem depends on this file. -/

open Lean (Json FromJson toJson fromJson?)
open CamelDeep

set_option autoImplicit false

def field {α} [FromJson α] (json : Json) (key : String) : Except String α := json.getObjValAs? α key

def named {α} (options : List (String × α)) (json : Json) : Except String α := do
  let name ← json.getStr?
  (options.lookup name).elim (throw s!"unknown name {name}") pure

instance : FromJson Trust :=
  ⟨named [("trusted", .trusted), ("chosen", .chosen), ("untrusted", .untrusted)]⟩
instance : FromJson Kind :=
  ⟨named [("allow", .allow), ("ask", .ask), ("always", .always), ("deny", .deny)]⟩
instance : FromJson Label :=
  ⟨fun j => return ⟨← field j "trust", ← field j "classes", ← field j "readers"⟩⟩
instance : FromJson (Call Label) :=
  ⟨fun j => return ⟨← field j "tool", ⟨← field j "value", ← field j "label"⟩, ← field j "conditions"⟩⟩
instance : FromJson Implication := ⟨fun j => return ⟨← field j "needs", ← field j "gives"⟩⟩
instance : FromJson Table := ⟨fun j => return {
  kind := ← field j "kind", tools := ← field j "tools", flow := ⟨← field j "trust", ← field j "accepts"⟩,
  carrying := ← field j "carrying", min := ← field j "min", max := ← field j "max",
  maxCalls := ← field j "max_calls" }⟩

def operators : List (String × (Int → Int → Int)) :=
  [("+", (· + ·)), ("-", (· - ·)), ("%", Int.fmod), ("<", fun a b => if a < b then 1 else 0)]

partial def expr (json : Json) : Except String Expr := do
  match ← json.getArr? with
  | #[.str "literal", n] => return .literal (← n.getInt?)
  | #[.str "read", x] => return .read (← x.getNat?)
  | #[.str "compute", op, a, b] => return .compute (← named operators op) (← expr a) (← expr b)
  | #[.str "choose", test, a, b] => return .choose (← expr test) (← expr a) (← expr b)
  | _ => throw s!"not an expression: {json}"

partial def block (json : Json) : Except String Stmt := do
  (← json.getArr?).foldrM (init := .pass) fun line rest => do
    let first : Stmt ← match ← line.getArr? with
      | #[.str "assign", x, e] => pure (.assign (← x.getNat?) (← expr e))
      | #[.str "call", x, tool, e] => pure (.call (← x.getNat?) (← tool.getNat?) (← expr e))
      | #[.str "branch", test, yes, no] => pure (.branch (← expr test) (← block yes) (← block no))
      | #[.str "loop", test, body] => pure (.loop (← expr test) (← block body))
      | _ => throw s!"not a statement: {line}"
    return .seq first rest

def labelJson (label : Label) : Json := .mkObj [
  ("trust", match label.trust with | .trusted => "trusted" | .chosen => "chosen" | .untrusted => "untrusted"),
  ("classes", toJson label.classes.mergeSort), ("readers", toJson (label.readers.map (·.mergeSort)))]

def callJson (call : Call Label) : Json := .mkObj [
  ("tool", toJson call.tool), ("value", toJson call.argument.data),
  ("label", labelJson call.argument.label), ("conditions", labelJson call.conditions)]

def answer (job : Json) : Except String Json := do
  match ← field (α := String) job "job" with
  | "closure" =>
    let team : Team := ⟨← field job "agents", ← field job "rules", ← field job "forbid"⟩
    return .mkObj [("closure", toJson (closure team.rules team.agents.flatten).eraseDups.mergeSort),
      ("safe", toJson (decide team.Safe))]
  | "decide" =>
    let policy ← field job "policy"
    let mut earlier := []
    let mut verdicts : Array Json := #[]
    for call in ← field (α := List (Call Label)) job "calls" do
      let verdict := judge policy earlier call
      verdicts := verdicts.push (match verdict with | .deny => "deny" | .ask => "ask" | .allow => "allow")
      if verdict ≠ .deny then earlier := earlier ++ [call]
    return .arr verdicts
  | "run" =>
    let policy ← field job "policy"
    let sources : List Label ← field job "sources"
    let secret : Int ← field job "secret"
    let world : World Label :=
      ⟨(judge policy · · ≠ .deny), fun earlier tool n => (secret + earlier.length + tool + n) % 4⟩
    let outcome := run (sources.getD · Labels.clean) world 1000 (← block (← job.getObjVal? "plan"))
      fun _ => ⟨0, Labels.clean⟩
    return .mkObj [("calls", toJson (outcome.state.trace.map callJson)),
      ("status", match outcome.status with | .done => "done" | .denied => "denied" | .outOfFuel => "out of fuel")]
  | other => throw s!"unknown job {other}"

def main : IO Unit := do
  for line in ← (← IO.getStdin).lines do
    IO.println (← IO.ofExcept (Json.parse line >>= answer)).compress
