//! Tests of the rules, with one module for each subject. They run under format 2 unless they say otherwise.

mod access;
mod agents;
mod backlog;
mod barrier;
mod capabilities;
mod configs;
mod drafts;
mod formats;
mod gates;
mod holds;
mod journal;
mod labels;
mod merging;
mod outages;
mod properties;
mod pull_requests;
mod reasons;
mod rescue;
mod retention;
mod reviewers;
mod search;
mod spend;
mod story;
mod suspensions;
mod tasks;
