//! Admits a config's `[agent]` table, and the settings that a reviewer shares with it.

use std::mem::take;

use gateraft_proto::v1::agent_tool::Program;
use gateraft_proto::{capability, v1 as pb};
use gateraft_statemachine::limits::AGENTS;
use gateraft_statemachine::{AgentConfig, FallbackConfig, Invalid, ModuleName};

use super::values::{
    admit_access, admit_labels, admit_timeout, check_args, check_list, check_shell_command,
};
use super::{Needs, capabilities, encode};
use crate::admission::{check_unique, limits};
use crate::convert::parse_at;

const DEFAULT_TIMEOUT_MS: u64 = 60 * 60 * 1000;
const ACP_TOOL_KINDS: [&str; 10] = [
    "read",
    "search",
    "edit",
    "delete",
    "move",
    "execute",
    "fetch",
    "think",
    "switch_mode",
    "other",
];

pub(super) fn admit(mut agent: pb::Agent, mut needs: Needs) -> Result<AgentConfig, Invalid> {
    needs.insert(capability::DEV_STEP.into());
    let fallback = agent.fallback.as_mut().map(|fallback| admit_fallback(fallback, needs.clone()));
    let fallback = fallback.transpose().map_err(|invalid| invalid.within("agent.fallback"))?;
    admit_program(&mut agent, &mut needs).map_err(|invalid| invalid.within("agent"))?;
    let modules = admit_modules(take(&mut agent.modules))?;
    let parallel = agent.parallel.take().unwrap_or(1);
    Invalid::unless_in("agent.parallel", parallel, 1..=(AGENTS / modules.len()) as u32)?;
    let labels = admit_labels("agent.labels", take(&mut agent.labels))?;
    let (capabilities, settings) = (capabilities(needs)?, encode(&agent));
    Ok(AgentConfig { modules, parallel, labels, capabilities, settings, fallback })
}

/// Admits the keys that say what runs, and how.
fn admit_program(agent: &mut pb::Agent, needs: &mut Needs) -> Result<(), Invalid> {
    admit_tool(agent.tool.get_or_insert_default(), needs)?;
    admit_access(&mut agent.access)?;
    admit_timeout("timeout", &mut agent.timeout_ms, DEFAULT_TIMEOUT_MS)
}

fn admit_fallback(agent: &mut pb::Agent, mut needs: Needs) -> Result<FallbackConfig, Invalid> {
    let of_first = [
        ("modules", !agent.modules.is_empty()),
        ("parallel", agent.parallel.is_some()),
        ("fallback", agent.fallback.is_some()),
    ];
    if let Some((key, _)) = of_first.into_iter().find(|(_, is_set)| *is_set) {
        return Err(Invalid::new(key, "goes in [agent] alone, whose place the fallback takes"));
    }
    admit_program(agent, &mut needs)?;
    let labels = admit_labels("labels", take(&mut agent.labels))?;
    Ok(FallbackConfig { labels, capabilities: capabilities(needs)? })
}

fn admit_modules(names: Vec<String>) -> Result<Vec<ModuleName>, Invalid> {
    if names.is_empty() {
        return Ok(vec![ModuleName::main()]);
    }
    let field = |index| format!("agent.modules.{index}");
    Invalid::unless_counted("agent.modules", names.len(), "modules", 1..=limits::MODULES)?;
    check_unique(&names, field)?;
    let module = |(index, name): (usize, &String)| {
        if let Some((stem, number)) = name.rsplit_once('-')
            && number.parse::<u32>().is_ok_and(|number| number > 1)
            && names.iter().any(|other| other == stem)
        {
            let cause = format!("dev-{name} would also name an agent of \"{stem}\"");
            return Err(Invalid::new(field(index), cause));
        }
        parse_at(name, &field(index))
    };
    names.iter().enumerate().map(module).collect()
}

/// Checks the settings of an agent program, and adds the capability that it needs to `needs`.
pub(super) fn admit_tool(tool: &mut pb::AgentTool, needs: &mut Needs) -> Result<(), Invalid> {
    needs.insert(match &tool.program {
        Some(Program::Run(command)) => {
            refuse_settings_for_run(tool)?;
            check_shell_command("run", command)?;
            capability::RUN_AGENT.into()
        }
        Some(Program::Acp(command)) => {
            check_shell_command("acp", command)?;
            check_acp_tools(&tool.allowed_tools)?;
            capability::ACP_AGENT.into()
        }
        Some(Program::Preset(name)) => capability::preset(name),
        None => return Err(Invalid::new("run", "an agent needs `run`, `preset` or `acp`")),
    });
    if let Some(price) = &mut tool.price {
        price.cached_input_micros.get_or_insert(price.input_micros);
    }
    check_list("model", tool.model.as_slice())?;
    check_args(&tool.args)?;
    check_list("allowed_tools", &tool.allowed_tools)?;
    Invalid::unless_in("max_iterations", tool.max_iterations.unwrap_or(1), 1..=limits::ITERATIONS)
}

/// Refuses the settings that only a preset or an ACP agent uses, since a `run` command would ignore them.
fn refuse_settings_for_run(tool: &pb::AgentTool) -> Result<(), Invalid> {
    let settings = [
        ("model", tool.model.is_some()),
        ("args", !tool.args.is_empty()),
        ("allowed_tools", !tool.allowed_tools.is_empty()),
        ("max_iterations", tool.max_iterations.is_some()),
        ("price", tool.price.is_some()),
    ];
    match settings.into_iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(Invalid::new(key, "goes with `preset` or `acp`, and not with `run`")),
        None => Ok(()),
    }
}

fn check_acp_tools(allowed_tools: &[String]) -> Result<(), Invalid> {
    for (index, entry) in allowed_tools.iter().enumerate() {
        let kind = entry.split('(').next().unwrap_or_default().trim().to_lowercase();
        if !ACP_TOOL_KINDS.contains(&&*kind) {
            let cause = format!("{kind:?} is none of {}", ACP_TOOL_KINDS.join(", "));
            return Err(Invalid::new(format!("allowed_tools.{index}"), cause));
        }
    }
    Ok(())
}
