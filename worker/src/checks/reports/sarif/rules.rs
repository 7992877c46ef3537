//! Finding the rule of a result or a notice, and the severity and message that follow from it.

use std::collections::HashMap;
use std::sync::LazyLock;

use gateraft_proto::v1::Severity;
use regex::{Captures, Regex};
use serde_json::Value;

use super::TEXT_BYTES;
use super::objects::{Component, Item, Message, Override, Properties, Reference, Rule, Tool, nth};
use crate::output::text::{plain, shortened};

/// The most placeholders that are filled in for one message.
const PLACEHOLDERS: usize = 64;

type List = fn(&Component) -> &Option<Vec<Rule>>;

/// The rules of one run, or the descriptors of its notices, which have the same form.
pub(super) struct Rules<'a> {
    /// The driver, and then its extensions.
    components: Vec<&'a Component>,
    list: List,
    components_by_name: HashMap<&'a str, usize>,
    /// The rules by id and by guid, both within a component and within the whole tool.
    by_name: HashMap<(Option<usize>, &'a str), Listed<'a>>,
    /// The levels that the run's settings gave to rules, by id.
    overrides: HashMap<&'a str, Severity>,
}

/// A rule, with the component that lists it.
#[derive(Clone, Copy)]
struct Listed<'a> {
    rule: &'a Rule,
    component: &'a Component,
}

/// What a result or a notice says, once its rule has been looked up.
pub(super) struct Meaning {
    pub rule: Option<String>,
    pub severity: Severity,
    pub message: String,
}

impl<'a> Rules<'a> {
    pub fn new(tool: &'a Tool, list: List, overrides: impl Iterator<Item = &'a Override>) -> Self {
        let components: Vec<_> =
            [&tool.driver].into_iter().chain(tool.extensions.iter().flatten()).collect();
        let (mut components_by_name, mut by_name) = (HashMap::new(), HashMap::new());
        for (number, &component) in components.iter().enumerate() {
            for name in component.name.iter().chain(&component.guid) {
                components_by_name.entry(name.as_str()).or_insert(number);
            }
            for rule in list(component).iter().flatten() {
                for name in rule.id.iter().chain(&rule.guid) {
                    for scope in [Some(number), None] {
                        by_name.entry((scope, name.as_str())).or_insert(Listed { rule, component });
                    }
                }
            }
        }
        let mut rules =
            Self { components, list, components_by_name, by_name, overrides: HashMap::new() };
        for Override { descriptor, configuration } in overrides {
            let listed = rules.find(descriptor.id.as_deref(), descriptor.index, Some(descriptor));
            let id = listed.and_then(|listed| listed.rule.id()).or(descriptor.id.as_deref());
            if let Some((id, level)) = id.zip(level(&configuration.level)) {
                let highest = rules.overrides.entry(id).or_insert(level);
                *highest = level.max(*highest);
            }
        }
        rules
    }

    pub fn count(&self) -> usize {
        self.components.iter().flat_map(|component| (self.list)(component)).map(Vec::len).sum()
    }

    pub fn explain(&self, item: &Item) -> Meaning {
        let reference = item.rule.as_deref();
        let id = item.rule_id.as_deref().or_else(|| reference?.id.as_deref());
        let listed = self.find(id, item.rule_index.or_else(|| reference?.index), reference);
        let rule = listed.map(|listed| listed.rule);
        let level = level(&item.level)
            .or_else(|| self.overrides.get(rule.and_then(Rule::id).or(id)?).copied())
            .or_else(|| level(&rule?.default_configuration.as_ref()?.level))
            .unwrap_or(Severity::Warning);
        // Some scanners call everything a warning, and rank it by this score alone.
        let score = score(&item.properties).or_else(|| score(&rule?.properties));
        let message = item.message.as_ref().and_then(|message| self.message(message, listed));
        let described = || Some(plain(rule?.short_description.as_ref()?.words()?, TEXT_BYTES));
        Meaning {
            rule: id.or_else(|| rule?.id()).map(|id| plain(id, TEXT_BYTES)),
            severity: score.map_or(level, |score| score.max(level)),
            message: message.or_else(described).unwrap_or("(no message)".into()),
        }
    }

    fn find(
        &self,
        id: Option<&str>,
        index: Option<i64>,
        reference: Option<&Reference>,
    ) -> Option<Listed<'a>> {
        let scope = reference.and_then(|it| self.component(it.tool_component.as_ref()?));
        let component = *self.components.get(scope.unwrap_or(0))?;
        // Some tools give every result the index 0. An id may have further parts, after a slash.
        let fits = |rule: &&Rule| {
            let rest = |id: &str| Some(id.strip_prefix(rule.id()?)?.chars().next());
            id.is_none_or(|id| matches!(rest(id), Some(None | Some('/'))))
        };
        let indexed = nth((self.list)(component), index).filter(fits);
        indexed.map(|rule| Listed { rule, component }).or_else(|| {
            let guid = reference.and_then(|reference| reference.guid.as_deref());
            let parent = id.and_then(|id| Some(id.rsplit_once('/')?.0));
            let mut names = [guid, id, parent].into_iter().flatten();
            names.find_map(|name| self.by_name.get(&(scope, name)).copied())
        })
    }

    fn component(&self, reference: &Reference) -> Option<usize> {
        let extension = reference.index.and_then(|index| usize::try_from(index).ok());
        extension.map(|index| index + 1).or_else(|| {
            let mut names = reference.guid.iter().chain(&reference.name);
            names.find_map(|name| self.components_by_name.get(name.as_str()).copied())
        })
    }

    fn message(&self, message: &Message, listed: Option<Listed>) -> Option<String> {
        let shared = || {
            let own = listed.iter().flat_map(|listed| {
                listed.rule.message_strings.iter().chain(&listed.component.global_message_strings)
            });
            let mut tables = own.chain(&self.components[0].global_message_strings);
            tables.find_map(|table| table.get(message.id.as_ref()?)?.words())
        };
        let text = plain(message.words().or_else(shared)?, TEXT_BYTES);
        // Tools that use no arguments do not double their braces either.
        Some(match message.arguments.as_deref() {
            None | Some([]) => text,
            Some(arguments) => plain(&fill_in(&text, arguments), TEXT_BYTES),
        })
    }
}

impl Rule {
    fn id(&self) -> Option<&str> {
        self.id.as_deref().filter(|id| id.len() < TEXT_BYTES)
    }
}

impl Message {
    fn words(&self) -> Option<&str> {
        self.text.iter().chain(&self.markdown).map(String::as_str).find(|text| !text.is_empty())
    }
}

fn fill_in(text: &str, arguments: &[Value]) -> String {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{|\}\}|\{([0-9]+)\}").expect("it is valid"));
    let fill = |found: &Captures| {
        let Some(number) = found.get(1) else { return found[0][..1].to_owned() };
        match number.as_str().parse().ok().and_then(|number: usize| arguments.get(number)) {
            Some(Value::String(argument)) => shortened(argument, TEXT_BYTES),
            Some(argument) => argument.to_string(),
            None => found[0].to_owned(),
        }
    };
    PLACEHOLDER.replacen(text, PLACEHOLDERS, fill).into()
}

/// The severity of a level. A word that is not known counts as an error.
pub(super) fn level(word: &Option<String>) -> Option<Severity> {
    let word = word.as_deref().filter(|word| !word.is_empty())?;
    Some(severity_named(word).unwrap_or(Severity::Error))
}

fn severity_named(word: &str) -> Option<Severity> {
    let names: [(_, &[&str]); 3] = [
        (Severity::Note, &["none", "note", "info", "informational", "low"]),
        (Severity::Warning, &["warning", "medium", "moderate"]),
        (Severity::Error, &["error", "high", "critical"]),
    ];
    let is_named = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(word));
    names.into_iter().find_map(|(severity, names)| is_named(names).then_some(severity))
}

/// The severity that `security-severity` gives, which is a CVSS score or the name of its range.
fn score(properties: &Option<Properties>) -> Option<Severity> {
    let of_number = |score: f64| match score {
        7.0.. => Severity::Error,
        4.0.. => Severity::Warning,
        _ => Severity::Note,
    };
    match properties.as_ref()?.security_severity.as_deref()? {
        Value::String(text) if text.len() < TEXT_BYTES => {
            text.trim().parse().ok().map(of_number).or_else(|| severity_named(text))
        }
        other => other.as_f64().map(of_number),
    }
}
