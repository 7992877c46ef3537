//! What a unit of the change offers in the place of items that are gone.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::pairs::Pairs;
use crate::source::{Item, Kind, Purpose, Relation};

/// The most helpers, and the most of their items, that are followed from one unit.
const MAX_HELPERS: usize = 16;
const MAX_HELPER_ITEMS: usize = 400;
/// The most tokens of a change that are read into offers. After that, no helper is followed.
const MAX_FOLLOWED_TOKENS: usize = 2_000_000;
/// The most units that are asked whether they took over one item.
const MAX_CANDIDATES: usize = 24;

/// A unit's fresh items, with those of the helpers that they name.
#[derive(Default)]
pub struct Offer<'a> {
    pub values: HashSet<&'a str>,
    /// Those of the values that may be expected, and those that may be inputs.
    pub expected: HashSet<&'a str>,
    pub inputs: HashSet<&'a str>,
    pub words: HashSet<&'a str>,
    /// The relations of its checks, each with its guards.
    pub relations: BTreeSet<(Relation, usize)>,
    /// Whether one check may now do the work of many: through a table, a loop or a helper.
    pub is_general: bool,
    pub marks: usize,
}

pub struct Offers<'a> {
    /// One for each unit of the change.
    pub all: Vec<Offer<'a>>,
    /// The units that offer a value or use a word.
    index: HashMap<&'a str, Vec<usize>>,
    /// The values that are fresh in fixtures, constants and hooks.
    pub shared: HashSet<&'a str>,
    /// The helpers of the change that check nothing, though their names may say so.
    hollow: HashSet<&'a str>,
}

impl<'a> Offers<'a> {
    pub fn of(pairs: &Pairs<'a>, liveness: &[bool]) -> Self {
        let helpers: HashMap<&str, usize> = (pairs.new.iter().enumerate())
            .filter(|it| it.1.unit.purpose == Purpose::Helper && !it.1.unit.name.is_empty())
            .map(|(index, it)| (&*it.unit.name, index))
            .collect();
        let is_hollow = |index: usize| {
            pairs.new[index].unit.checks().all(|it| it.relation() == Some(Relation::Trivial))
        };
        let hollow = helpers.iter().filter(|it| is_hollow(*it.1)).map(|it| *it.0).collect();
        let mut offers =
            Self { all: Vec::new(), index: HashMap::new(), shared: HashSet::new(), hollow };
        let mut budget = MAX_FOLLOWED_TOKENS;
        for (index, new) in pairs.new.iter().enumerate() {
            let mut offer = Offer { marks: new.unit.marks.len(), ..Offer::default() };
            if liveness[index] && !new.differing.is_empty() {
                fill(&mut offer, index, pairs, &helpers, &mut budget);
                if new.unit.purpose != Purpose::Test {
                    offers.shared.extend(new.differing.iter().flat_map(|it| it.values()));
                }
            }
            for key in offer.values.iter().chain(&offer.words) {
                offers.index.entry(key).or_default().push(index);
            }
            offers.all.push(offer);
        }
        offers
    }

    /// The offers that are likeliest to hold all of `keys`.
    pub fn candidates<'k>(
        &self,
        keys: impl Iterator<Item = &'k str>,
    ) -> impl Iterator<Item = usize> {
        let rarest = keys.filter_map(|it| self.index.get(it)).min_by_key(|it| it.len());
        rarest.into_iter().flatten().take(MAX_CANDIDATES).copied()
    }

    pub fn is_hollow_helper(&self, name: &str) -> bool {
        self.hollow.contains(name)
    }

    /// Whether any unit with fresh items uses this word.
    pub fn is_used(&self, word: &str) -> bool {
        self.index.contains_key(word)
    }

    pub fn is_hollow(&self, item: &Item) -> bool {
        self.is_hollow_helper(&item.via)
    }
}

fn fill<'a>(
    offer: &mut Offer<'a>,
    index: usize,
    pairs: &Pairs<'a>,
    helpers: &HashMap<&str, usize>,
    budget: &mut usize,
) {
    let new = &pairs.new[index];
    let mut items = new.differing.clone();
    offer.is_general = items.iter().any(|it| matches!(it.kind, Kind::Case | Kind::Loop));
    if offer.is_general {
        items.extend(new.unit.checks());
        if new.unit.purpose != Purpose::Test {
            // A table that stands by itself is checked by tests that may not have changed.
            offer.relations.insert((Relation::Unknown, 0));
        }
    }
    let (mut followed, mut at) = (HashSet::from([index]), 0);
    offer.words.extend(new.unit.words.iter().map(|it| &**it));
    while let Some(&item) = items.get(at) {
        at += 1;
        *budget =
            budget.saturating_sub(1 + item.words.len() + item.expected.len() + item.inputs.len());
        if item.kind == Kind::Case
            || !offer.is_general
            || at <= new.differing.len()
            || followed.len() > 1
        {
            offer.values.extend(item.values());
            if item.is_literal {
                offer.expected.extend(item.expected.iter().map(|it| &**it));
                offer.inputs.extend(item.inputs.iter().map(|it| &**it));
            } else {
                offer.expected.extend(item.values());
                offer.inputs.extend(item.values());
            }
        }
        offer.words.extend(item.words.iter().map(|it| &**it));
        // The checks in a helper that can be read speak for a call to it.
        let is_read = helpers.contains_key(&*item.via);
        offer.relations.extend(item.relation().filter(|_| !is_read).map(|it| (it, item.guards)));
        for helper in item.words.iter().chain([&item.via]).filter_map(|it| helpers.get(&**it)) {
            if *budget > 0 && followed.len() <= MAX_HELPERS && followed.insert(*helper) {
                let unit = pairs.new[*helper].unit;
                let room =
                    (MAX_HELPER_ITEMS + new.unit.items.len() * 2).saturating_sub(items.len());
                items.extend(unit.items.iter().take(room));
                offer.is_general |= unit.items.iter().take(room).any(|it| it.relation().is_some());
            }
        }
    }
}
