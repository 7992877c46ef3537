//! Who has had a part in some commits, so that the one which replaces them still says so.

use anyhow::Result;
use gateraft_proto::v1::TaskRef;

use super::clone::ProjectClone;
use super::commits::CommitMeta;

const CO_AUTHOR: &str = "Co-authored-by: ";
/// The key of the trailer that names the task for which a commit was made.
pub(crate) const TASK: &str = "Gateraft-Task";
/// The key of the trailer that names one of a person's commits that a commit replaces.
pub(super) const SOURCE: &str = "Gateraft-Source";
const BOTS_DOMAIN: &str = "@gateraft.invalid";

/// A name and an address, as in a commit.
#[derive(Clone, PartialEq)]
pub(crate) struct Person {
    pub name: String,
    pub email: String,
}

/// What some commits say, apart from their files.
#[derive(Default)]
pub(crate) struct Credit {
    /// The author of each, oldest first.
    authors: Vec<Person>,
    /// Those whom only a trailer names as authors.
    co_authors: Vec<Person>,
    /// The other trailers, such as sign-offs.
    trailers: Vec<String>,
    /// Each message without its trailers.
    pub texts: Vec<String>,
}

impl Person {
    /// The identity under which gateraft commits for `name`.
    pub fn bot(name: &str) -> Self {
        Self { name: format!("{name}[bot]"), email: format!("{name}{BOTS_DOMAIN}") }
    }

    fn is_bot(&self) -> bool {
        self.email.ends_with(BOTS_DOMAIN)
    }

    fn in_trailer(trailer: &str) -> Option<Self> {
        let (key, value) = trailer.split_at_checked(CO_AUTHOR.len())?;
        let (name, email) = value.strip_suffix('>')?.rsplit_once('<')?;
        let person = Self { name: name.trim().into(), email: email.into() };
        key.eq_ignore_ascii_case(CO_AUTHOR).then_some(person)
    }
}

impl Credit {
    /// Reads the commits that `tip` has beyond `base`.
    pub async fn of(clone: &ProjectClone, base: &str, tip: &str) -> Result<Self> {
        let format = "--format=%x00%H%x00%P%x00%an%x00%ae%x00%B%x00%(trailers:only)%x00%(trailers:only,unfold)";
        let options =
            ["--reverse", "--topo-order", "--no-commit-header", "--encoding=UTF-8", format];
        let list = clone.git("rev-list").await?.args(options);
        let list = list.args([format!("{base}..{tip}")]).text().await?;
        let fields = Vec::from_iter(list.split('\0').skip(1));
        let (mut credit, commits) = (Self::default(), fields.as_chunks().0);
        for [_, parents, name, email, message, as_written, trailers] in commits {
            let is_merge = parents.contains(' ');
            if is_merge {
                continue;
            }
            let author = Person { name: name.to_string(), email: email.to_string() };
            credit.authors.extend(Some(author).filter(|author| !author.name.is_empty()));
            let text = message.trim_end().strip_suffix(as_written.trim_end()).unwrap_or(message);
            credit.texts.push(text.trim().into());
            for trailer in trailers.lines().filter(|line| !line.is_empty()) {
                match Person::in_trailer(trailer) {
                    Some(person) => credit.co_authors.push(person),
                    None => credit.trailers.push(trailer.into()),
                }
            }
        }
        if fields.last().is_some_and(|trailers| !trailers.contains(TASK)) {
            credit.trailers.extend(commits.iter().map(|[id, ..]| format!("{SOURCE}: {id}")));
        }
        Ok(credit)
    }

    /// The agents among the authors.
    pub fn agents(self) -> Vec<Person> {
        let all = self.co_authors.into_iter().chain(self.authors);
        all.filter(|person| person.is_bot() && *person != Person::bot("gateraft")).collect()
    }

    /// Adds authors, as if their commits came after the others.
    pub fn with(mut self, authors: impl IntoIterator<Item = Person>) -> Self {
        self.authors.extend(authors);
        self
    }

    /// The author and message of one commit that stands for all. The author is the last person, or
    /// the last agent if there is no person. Trailers name the others, and the task.
    pub fn into_meta(self, task: &TaskRef, paragraphs: &[&str]) -> CommitMeta {
        let person = self.authors.iter().rfind(|author| !author.is_bot());
        let author = person.or(self.authors.last()).cloned().unwrap_or(Person::bot("gateraft"));
        let others = self.authors.iter().chain(&self.co_authors);
        let others = others.filter(|other| !other.email.eq_ignore_ascii_case(&author.email));
        let others = others.map(|Person { name, email }| format!("{CO_AUTHOR}{name} <{email}>"));
        let own = format!("{TASK}: {task}");
        let mut trailers = Vec::from_iter(others.chain(self.trailers).filter(|it| *it != own));
        let mut seen = std::collections::BTreeSet::new();
        trailers.retain(|trailer| seen.insert(trailer.clone()));
        trailers.push(own);
        let text = Vec::from_iter(paragraphs.iter().copied().filter(|it| !it.is_empty()));
        CommitMeta {
            author,
            message: format!("{}\n\n{}\n", text.join("\n\n"), trailers.join("\n")),
        }
    }
}
