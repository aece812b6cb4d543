import CamelDeep
import Lean.Elab.Command
import Lean.Util.CollectAxioms

/-! Lists the theorems, and fails if any declaration rests on more than Lean's three standard
axioms. `sorry` and `native_decide` each show up as an axiom. -/

open Lean

def audit : Elab.Command.CommandElabM Unit := do
  let env ← getEnv
  let modules := (env.header.moduleNames.zip env.header.moduleData).filter (·.1.getRoot == `CamelDeep)
  let here := env.constants.map₂.toList.map (·.2) |>.filter (·.name.getRoot == `CamelDeep)
  for constant in modules.flatMap (·.2.constants) ++ here do
    let extra := (← collectAxioms constant.name).filter (· ∉ [``propext, ``Classical.choice, ``Quot.sound])
    if !extra.isEmpty then
      logError m!"{constant.name} rests on {extra}"
    else if constant.isTheorem && !constant.name.isInternalDetail then
      IO.println s!"proved {constant.name}"

#eval audit
