//! The part of the SARIF standard that is read. Tools write `null` for what they lack, lists included.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

macro_rules! objects {
    ($($name:ident { $($(#[$option:meta])* $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub(super) struct $name { $($(#[$option])* pub $field: $kind,)* }
    )*};
}

objects! {
    Header { version: Option<String>, }
    Log { runs: Option<Vec<Run>>, }
    Run {
        tool: Tool,
        results: Option<Vec<Item>>,
        invocations: Option<Vec<Invocation>>,
        artifacts: Option<Vec<Artifact>>,
        original_uri_base_ids: Option<HashMap<String, ArtifactLocation>>,
        external_property_file_references: Option<ExternalFiles>,
    }
    ExternalFiles { results: Option<Vec<IgnoredAny>>, invocations: Option<Vec<IgnoredAny>>, }
    Tool { driver: Component, extensions: Option<Vec<Component>>, }
    Component {
        name: Option<String>,
        guid: Option<String>,
        rules: Option<Vec<Rule>>,
        notifications: Option<Vec<Rule>>,
        global_message_strings: Option<HashMap<String, Message>>,
    }
    Rule {
        id: Option<String>,
        guid: Option<String>,
        short_description: Option<Message>,
        default_configuration: Option<Configuration>,
        message_strings: Option<HashMap<String, Message>>,
        properties: Option<Properties>,
    }
    Configuration { level: Option<String>, }
    Properties { #[serde(rename = "security-severity")] security_severity: Option<Box<Value>>, }
    Invocation {
        execution_successful: Option<bool>,
        tool_execution_notifications: Option<Vec<Item>>,
        tool_configuration_notifications: Option<Vec<Item>>,
        rule_configuration_overrides: Option<Vec<Override>>,
        notification_configuration_overrides: Option<Vec<Override>>,
    }
    Override { descriptor: Reference, configuration: Configuration, }
    Item {
        rule_id: Option<String>,
        rule_index: Option<i64>,
        #[serde(alias = "descriptor")]
        rule: Option<Box<Reference>>,
        kind: Option<String>,
        level: Option<String>,
        baseline_state: Option<String>,
        message: Option<Box<Message>>,
        locations: Option<Vec<Location>>,
        analysis_target: Option<Box<ArtifactLocation>>,
        properties: Option<Properties>,
    }
    Reference {
        id: Option<String>,
        name: Option<String>,
        guid: Option<String>,
        index: Option<i64>,
        tool_component: Option<Box<Reference>>,
    }
    Message {
        text: Option<String>,
        markdown: Option<String>,
        id: Option<String>,
        arguments: Option<Vec<Value>>,
    }
    Location { physical_location: Option<PhysicalLocation>, }
    PhysicalLocation { artifact_location: Option<ArtifactLocation>, region: Option<Region>, }
    Artifact { location: Option<ArtifactLocation>, }
    ArtifactLocation { uri: Option<String>, uri_base_id: Option<String>, index: Option<i64>, }
    Region {
        start_line: Option<i64>,
        end_line: Option<i64>,
        start_column: Option<i64>,
        end_column: Option<i64>,
    }
}

/// The item at an index of SARIF, in which -1 stands for none.
pub(super) fn nth<T>(list: &Option<Vec<T>>, index: Option<i64>) -> Option<&T> {
    list.as_ref()?.get(usize::try_from(index?).ok()?)
}
