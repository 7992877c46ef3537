use super::*;

/// Every value with `keep` in it must reach a command, and none with `drop`.
const FILES: [(&str, &str); 8] = [
    (
        ".npmrc",
        "registry=https://keep.test/npm/\n//keep.test/npm/:_authToken=${MIRROR}\ncache=/drop\n\
         @a:registry=https://all.npmjs.test/\n//all.npmjs.test/:_authToken=drop-1\n\
         //other.test/:_password=drop-2\n; _auth=drop-3\ngithub_token=drop-15\n",
    ),
    (
        ".yarnrc.yml",
        "npmAuthToken: drop-4\nnpmScopes:\n  a:\n    npmAuthToken: keep-yarn-token\n    \
         npmRegistryServer: \"https://yarn.test\"\n  b:\n    npmAuthToken: drop-5\n  \
         c: { npmAuthToken: drop-6 }\n",
    ),
    (
        ".config/pip/pip.conf",
        "[global]\ncache-dir = /drop\nextra-index-url =\n  https://ada:keep-pip-password@pip.test/\n",
    ),
    (".config/uv/uv.toml", "cache-dir = '/drop'\n[[index]]\nurl = 'https://uv.test/keep'\n"),
    (
        ".cargo/config.toml",
        "[registries.own]\nindex = 'sparse+https://cargo.test/'\n[registry]\ntoken = 'drop-7'\n\
         [source.keep]\ndirectory = 'vendor'\n[env]\nKEY = 'drop-8'\n",
    ),
    (
        ".cargo/credentials.toml",
        "[registry]\ntoken = 'drop-9'\n[registries.own]\ntoken = 'keep-cargo-token'\n",
    ),
    (".config/go/env", "GOPROXY=https://go.test/keep,direct\nGOCACHE=/drop\n"),
    (
        ".netrc",
        "machine git.test login ada password drop-10\nmachine uv.test\n login ada\n \
         password keep-netrc-password\ndefault login ada password drop-11\n\
         machine pip.test password drop-16\nmachine yarn.test password drop-17\n",
    ),
];

#[test]
fn a_command_gets_the_mirrors_with_their_own_logins_and_no_other() {
    let home = tempfile::tempdir().unwrap();
    for (name, text) in FILES {
        fs::create_dir_all(home.path().join(name).parent().unwrap()).unwrap();
        fs::write(home.path().join(name), text).unwrap();
    }
    let account = Account::from_iter([
        ("HOME", home.path().to_str().unwrap()),
        ("MIRROR", "keep-npm-token"),
        ("PIP_INDEX_URL", "https://variable.test/keep"),
        ("PIP_FIND_LINKS", home.path().to_str().unwrap()),
        ("UV_PUBLISH_TOKEN", "drop-12"),
        ("CARGO_REGISTRY_TOKEN", "drop-13"),
        ("NPM_CONFIG__AUTHTOKEN", "drop-14"),
    ]);

    let mirrors = Mirrors::of(&account, "https://pip.test/shop.git");

    let given = format!("{:?} {:?}", mirrors.files, mirrors.variables);
    assert!(!given.contains("drop"), "{given}");
    assert_eq!(given.matches("keep").count(), 11, "{given}");
    let logins = "keep-pip-password keep-netrc-password keep-npm-token keep-yarn-token \
        keep-cargo-token";
    assert!(mirrors.logins().join(" ").ends_with(logins), "{:?}", mirrors.logins());
    assert!(mirrors.paths.contains(&home.path().join("vendor")));
    assert!(!mirrors.paths.contains(&home.path().into()));
}
