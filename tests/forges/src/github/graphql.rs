//! The one GraphQL query that the stand-in answers:
//! `repository(owner, name) { issue(number) { lastEditedAt } }`.

use serde_json::{Value, json};

use super::repository::Repository;
use super::routes::ok;
use crate::http::Response;

impl Repository {
    /// Answers a query. As on GitHub, a failure has the status 200 and a list of `errors`.
    pub fn answer_graphql(&self, request: &Value) -> Response {
        let query = request["query"].as_str().unwrap_or_default();
        let query: String = query.split_whitespace().collect();
        let Some((owner, name, number)) = read_query(&query, &request["variables"]) else {
            return ok(json!({"errors": [{"message": "The stand-in does not know this query."}]}));
        };
        let missing = |data: Value, what: String| {
            let message = format!("Could not resolve to {what}.");
            ok(json!({"data": data, "errors": [{"type": "NOT_FOUND", "message": message}]}))
        };
        if owner != "acme" || !self.names.iter().any(|known| name == **known) {
            return missing(
                json!({"repository": null}),
                format!("a Repository with the name {name}"),
            );
        }
        if !self.numbers().contains(&number) || self.issue(number).pull.is_some() {
            let data = json!({"repository": {"issue": null}});
            return missing(data, format!("an Issue with the number of {number}"));
        }
        let issue = json!({"lastEditedAt": self.issue(number).edited_at});
        ok(json!({"data": {"repository": {"issue": issue}}}))
    }
}

/// The owner, the name and the number, from a query without white space.
fn read_query(query: &str, variables: &Value) -> Option<(Value, Value, u64)> {
    let (_, selection) = query.split_once("{repository(")?;
    let (of_repository, of_issue) = selection.split_once("){issue(")?;
    let of_issue = of_issue.strip_suffix("){lastEditedAt}}}")?;
    let argument = |arguments: &str, name: &str| {
        let value = arguments.split(',').find_map(|it| it.strip_prefix(name)?.strip_prefix(':'))?;
        match value.strip_prefix('$') {
            Some(variable) => variables.get(variable).cloned(),
            None => serde_json::from_str(value).ok(),
        }
    };
    let number = argument(of_issue, "number")?.as_u64()?;
    Some((argument(of_repository, "owner")?, argument(of_repository, "name")?, number))
}
