//! Random tokens of every provider are found, wherever they stand.

mod samples;

use std::collections::BTreeMap;

#[test]
fn each_provider_and_each_place_has_a_recall_of_95_per_cent() {
    let [mut providers, mut places]: [BTreeMap<_, Vec<_>>; 2] = Default::default();
    for sample in (0..2).flat_map(samples::samples) {
        let found = sample.is_found();
        providers.entry(sample.provider).or_default().push(found);
        places.entry(sample.place).or_default().push(found);
    }

    assert!(providers.len() >= 120, "{} providers", providers.len());
    for (name, outcomes) in providers.iter().chain(&places) {
        let found = outcomes.iter().filter(|found| **found).count();
        assert!(found * 100 >= outcomes.len() * 95, "{name}: {found} of {}", outcomes.len());
    }
}
