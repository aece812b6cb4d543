import CamelDeep.Chosen
import CamelDeep.Closure
import CamelDeep.Decision
import CamelDeep.Examples
import CamelDeep.Noninterference
import CamelDeep.Plan
import CamelDeep.Policy
import CamelDeep.Team
