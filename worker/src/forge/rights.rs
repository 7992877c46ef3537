//! What `doctor` says of a project's forge: the token's rights, and the protection of the base.

use anyhow::Result;
use gateraft_proto::v1::{Examination, Health, Intake, Observation};
use serde_json::Value;

use super::api::{Answer, Api};
use super::{Forge, MergeRules, checks, summary};

pub(crate) async fn observe(
    forge: &dyn Forge,
    name: &str,
    examination: &Examination,
) -> Result<Vec<Observation>> {
    let mut observations = forge.try_rights(examination.intake.is_some()).await?;
    if observations.iter().any(|it| it.health() == Health::Problem) {
        return Ok(observations);
    }
    observations.extend(of_names(examination));
    observations.push(of_base(&forge.merge_rules(&examination.base).await?, examination));
    if let Some(Intake { label }) = &examination.intake {
        let count = forge.labelled(label).await?.len();
        observations.push(match count > 0 || forge.knows_label(label).await? {
            true => Observation::ok(
                "intake",
                format!("open issues with the label {label} on {name}: {count}"),
            ),
            false => {
                let cure = "make that label, or correct `intake.label`";
                Observation::new(
                    Health::Warning,
                    "intake",
                    format!("{name} has no label {label}"),
                    cure,
                )
            }
        });
    }
    Ok(observations)
}

/// A warning if `repo` is the address of another repository. It is no more, since one name may be an old one.
fn of_names(Examination { repo, github, .. }: &Examination) -> Option<Observation> {
    let repository = &github.as_ref()?.repository;
    let address = repo.trim_end_matches('/').trim_end_matches(".git").to_lowercase();
    let owner_at = address.strip_suffix(&repository.to_lowercase());
    let is_fit = repo.starts_with('/') || owner_at.is_some_and(|it| it.ends_with(['/', ':']));
    let detail = format!("`repo` is not the address of {repository}, so no pull request may open");
    let cure = "have `repo` and `repository` name the same repository";
    (!is_fit).then(|| Observation::new(Health::Warning, "repository", detail, cure))
}

/// Tries each of the writes, which come with the name of their right. `repository` is the answer to a read
/// of the repository.
pub(super) async fn of_token(
    api: &Api,
    repository: &Answer,
    writes: &[(&str, &str)],
) -> Result<Observation> {
    let (forge, found) = (api.forge_name(), api.parse::<Value>("the repository", repository)?);
    // An App's token has no right of this kind at all, not even to read.
    if found["permissions"]["pull"] == true && found["permissions"]["push"] == false {
        let detail = format!("the token's account may only read {}", api.repository);
        return Ok(Observation::new(
            Health::Problem,
            forge,
            detail,
            "give that account write access",
        ));
    }
    let mut lacking = Vec::new();
    for (right, path) in writes {
        if !api.may_post(path).await? {
            lacking.push(*right);
        }
    }
    if lacking.is_empty() {
        let rights = Vec::from_iter(writes.iter().map(|(right, _)| *right)).join(", ");
        return Ok(Observation::ok(forge, format!("the token may write: {rights}")));
    }
    let detail = format!("the token may not write: {}", lacking.join(", "));
    Ok(Observation::new(Health::Problem, forge, detail, "make a token that has those rights"))
}

fn of_base(rules: &MergeRules, Examination { base, gates, .. }: &Examination) -> Observation {
    let names = gates.iter().map(|gate| summary::status_name(gate));
    let unasked =
        Vec::from_iter(names.filter(|name| !checks::is_required(&rules.base, name))).join(", ");
    let up_to_date =
        format!("have {base}'s protection require of everyone that branches be up to date");
    let is_safe = rules.has_queue || rules.takes_push || rules.fast_forwards;
    let (health, detail, cure) = match rules.needs_up_to_date {
        Some(false) if !is_safe => {
            let detail = format!(
                "{base} takes no push and merges outdated branches, so `task merge` is refused"
            );
            (Health::Problem, detail, up_to_date)
        }
        _ if !unasked.is_empty() => (
            if rules.has_queue { Health::Problem } else { Health::Warning },
            format!(
                "{base} does not require {unasked}, so the forge can merge what no gate has passed"
            ),
            format!("have {base}'s protection require those statuses"),
        ),
        Some(false) if !rules.has_queue => {
            let detail = format!(
                "{base} merges outdated branches, so a merge on the forge can land an ungated tree"
            );
            (Health::Warning, detail, up_to_date)
        }
        None if !is_safe => {
            let detail = format!("the token may not read whether {base} merges outdated branches");
            let cure = "see for yourself that it does not; this warning ends only if you use a \
                        ruleset on GitHub, or allow \"Fast-forward only\" merges on Gitea";
            (Health::Warning, detail, cure.into())
        }
        _ => return Observation::ok("protection", format!("{base} requires the gates' statuses")),
    };
    Observation::new(health, "protection", detail, cure)
}

#[cfg(test)]
mod tests {
    use gateraft_proto::v1::GitHub;

    use super::*;

    #[test]
    fn an_address_must_end_with_the_name_of_the_repository() {
        for (repo, is_fit) in [
            ("git@git.example:Acme/shop.git", true),
            ("https://git.example/acme/shop/", true),
            ("/srv/mirror.git", true),
            ("https://git.example/acme/other.git", false),
            ("https://git.example/not-acme/shop.git", false),
        ] {
            let github = Some(GitHub { repository: "acme/Shop".into(), ..Default::default() });
            let examination = Examination { repo: repo.into(), github, ..Default::default() };
            assert_eq!(of_names(&examination).is_none(), is_fit, "{repo}");
        }
    }
}
