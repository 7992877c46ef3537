use crate::user::Change::{Broken, Sound};
use crate::user::{Files, REMOVED, User};

const IGNORED: (&str, &str) = (".gitignore", ".venv\n*.egg-info\n__pycache__\nbuild\n");
const SETUPTOOLS: &str = "[build-system]\nrequires = ['setuptools']\n";
const FLIT: &str =
    "[build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n";
const TEST: &str = "from shop.tax import RATE\ndef test_rate():\n    assert RATE == 20\n";
const RATE: &str = "RATE = 20\n";
const SAME_RATE: &str = "RATE = 10 + 10\n";
const WRONG_RATE: &str = "RATE = 21\n";
const WRONG: &str = "assert 21 == 20";
const SRC_LAYOUT: Files = &[
    IGNORED,
    ("src/shop/__init__.py", ""),
    ("src/shop/tax.py", RATE),
    ("tests/test_tax.py", TEST),
    ("tests/data/broken.py", "def ("),
];

fn project(name: &str, more: &str) -> String {
    format!("[project]\nname = '{name}'\nversion = '1'\ndescription = ''\n{more}")
}

#[test]
fn an_editable_install_of_a_src_layout_does_not_stand_in_for_the_change() {
    let pyproject = project("shop", SETUPTOOLS);
    // Neither pytest nor six is declared.
    let more = [("pyproject.toml", pyproject.as_str()), ("tests/conftest.py", "import six\n")];
    let mut user = User::with(&[SRC_LAYOUT, &more].concat());
    user.run_script("python3 -m venv ../venv && ../venv/bin/pip install -e . pytest six");
    user.activate("venv");
    user.assert_verdicts(&[
        Sound(&[("src/shop/tax.py", SAME_RATE), ("tests/data/broken.py", "def [")]),
        Broken(&[("src/shop/tax.py", WRONG_RATE)], WRONG),
        Broken(&[("src/shop/unused.py", "def (\n")], "SyntaxError"),
    ]);
}

#[test]
fn what_a_change_removes_from_a_flat_layout_is_not_found_in_the_checkout() {
    let pyproject = project("shop", SETUPTOOLS);
    let with_program = format!("{pyproject}[project.scripts]\nshop-till = 'shop:main'\n");
    let mut user = User::with(&[
        IGNORED,
        ("pyproject.toml", &with_program),
        ("shop/__init__.py", "def main(): pass\n"),
        ("shop/tax.py", RATE),
        ("tests/test_tax.py", TEST),
        ("tests/test_till.py", "import subprocess\ndef test_till(): subprocess.run('shop-till')\n"),
    ]);
    user.run_script("uv venv && uv pip install -e . pytest");
    user.activate("shop/.venv");
    user.assert_verdicts(&[
        Sound(&[("shop/tax.py", SAME_RATE)]),
        Broken(&[("shop/tax.py", REMOVED)], "No module named 'shop.tax'"),
        Broken(&[("pyproject.toml", &pyproject)], "No such file or directory: 'shop-till'"),
    ]);
}

#[test]
fn a_sibling_package_comes_from_the_change_and_an_inactive_venv_is_not_needed() {
    let needs = "dependencies = ['rates']\noptional-dependencies.test = ['pytest']\n";
    let user = User::with(&[
        IGNORED,
        ("pyproject.toml", &project("shop", &format!("{needs}{FLIT}"))),
        ("src/shop/__init__.py", ""),
        ("src/shop/tax.py", "from rates import RATE\nimport six\n"),
        ("tests/test_tax.py", TEST),
        ("libs/rates/pyproject.toml", &project("rates", FLIT)),
        ("libs/rates/rates.py", RATE),
        ("libs/rates/tests/test_tax.py", "import rates\ndef test_rate(): assert rates.RATE\n"),
    ]);
    user.run_script("uv venv && uv pip install -e '.[test]' -e libs/rates six");
    user.assert_verdicts(&[
        Sound(&[("libs/rates/rates.py", SAME_RATE)]),
        Broken(&[("libs/rates/tests/test_tax.py", "def test_it(): assert 21 == 20\n")], WRONG),
    ]);
}

#[test]
fn scripts_without_tests_must_parse_and_their_first_test_counts() {
    User::with(&[("requirements.txt", "six\n"), ("shop.py", "import six\n")]).assert_verdicts(&[
        Sound(&[("shop.py", RATE)]),
        Broken(&[("-it's new.py", "def (\n")], "SyntaxError"),
        Broken(&[("test_shop.py", "def test_it(): assert 21 == 20\n")], WRONG),
    ]);
}

#[test]
fn a_uv_project_that_does_not_declare_pytest_does_not_use_the_active_one() {
    let pyproject = project("shop", FLIT);
    let mut user = User::with(&[SRC_LAYOUT, &[("pyproject.toml", &pyproject)]].concat());
    user.run_script("uv sync && uv pip install pytest");
    user.activate("shop/.venv");
    user.assert_verdicts(&[
        Sound(&[("src/shop/tax.py", SAME_RATE)]),
        Broken(&[("src/shop/tax.py", WRONG_RATE)], WRONG),
        Broken(&[("pyproject.toml", "[project")], "TOML parse error"),
    ]);
}

#[test]
fn a_uv_workspace_is_judged_whole() {
    let workspace = "[dependency-groups]\ntest = ['pytest']\n\
                     [tool.uv.workspace]\nmembers = ['packages/*']\n\
                     [tool.pytest.ini_options]\ntestpaths = ['tests']\n";
    let pyproject = project("shop", &format!("{FLIT}{workspace}"));
    let (rates, untested) = (project("rates", FLIT), project("untested", FLIT));
    let more = [
        ("pyproject.toml", pyproject.as_str()),
        ("packages/rates/pyproject.toml", &rates),
        ("packages/rates/src/rates/__init__.py", RATE),
        ("packages/rates/tests/test_tax.py", &TEST.replace("shop.tax", "rates")),
        ("packages/untested/pyproject.toml", &untested),
        ("packages/untested/untested.py", ""),
    ];
    let user = User::with(&[SRC_LAYOUT, &more].concat());
    user.run_script("uv sync --all-packages --all-groups");
    user.assert_verdicts(&[
        Sound(&[("packages/rates/src/rates/__init__.py", SAME_RATE)]),
        Broken(&[("src/shop/tax.py", WRONG_RATE)], WRONG),
        Broken(&[("packages/rates/src/rates/__init__.py", WRONG_RATE)], WRONG),
        Broken(&[("packages/untested/untested.py", "def (\n")], "SyntaxError"),
    ]);
}

#[test]
fn poetry_does_not_reuse_the_active_venv() {
    let pyproject = project("shop", "requires-python = '>=3.9'\n");
    let mut user = User::with(&[SRC_LAYOUT, &[("pyproject.toml", &pyproject)]].concat());
    user.write_in_home(&[(".config/pypoetry/config.toml", "[virtualenvs]\ncreate = false\n")]);
    user.run_script("uv venv ../venv");
    user.activate("venv");
    user.run_script("poetry install && uv pip install pytest");
    user.assert_verdicts(&[
        Sound(&[("src/shop/tax.py", SAME_RATE)]),
        Broken(&[("src/shop/tax.py", WRONG_RATE)], WRONG),
    ]);
}

#[test]
fn an_application_with_several_packages_gets_its_dependencies_and_is_not_installed() {
    let needs = "dependencies = ['six']\noptional-dependencies.test = ['pytest']\n";
    let user = User::with(&[
        ("pyproject.toml", &project("shop", needs)),
        ("shop/tax.py", RATE),
        ("settings/__init__.py", ""),
        ("tests/test_tax.py", &format!("import six\n{TEST}")),
    ]);
    user.assert_verdicts(&[
        Sound(&[("shop/tax.py", SAME_RATE)]),
        Broken(&[("shop/tax.py", WRONG_RATE)], WRONG),
    ]);
}

#[test]
fn a_check_of_your_own_in_your_editable_environment_tests_the_change() {
    for package in ["src/shop", "shop"] {
        let (start, tax) = (format!("{package}/__init__.py"), format!("{package}/tax.py"));
        let pyproject = project("shop", SETUPTOOLS);
        let files = [("pyproject.toml", &*pyproject), (&start, ""), (&tax, RATE)];
        let mut user = User::with(&[&files[..], &[IGNORED, ("tests/test_tax.py", TEST)]].concat());
        user.run_script("uv venv ../venv && uv pip install --python ../venv -e . pytest");
        user.activate("venv");
        user.own_check = Some("PYTHONDONTWRITEBYTECODE=1 pytest");
        user.assert_verdicts(&[
            Sound(&[(&tax, SAME_RATE)]),
            Broken(&[(&tax, WRONG_RATE)], WRONG),
            Broken(&[(&tax, REMOVED)], "No module named 'shop.tax'"),
            Broken(&[(&tax, REMOVED), (&start, REMOVED)], "No module named 'shop'"),
        ]);
    }
}

#[test]
fn a_submodule_is_there_for_the_tests_and_its_own_tests_are_left_out() {
    let user = User::with(&[
        ("requirements.txt", "pytest\n"),
        ("shop/tax.py", "from lib.rates import RATE\n"),
        ("tests/test_tax.py", TEST),
    ]);
    user.write_in_home(&[("lib/rates.py", RATE), ("lib/test_lib.py", "import missing\n")]);
    user.run_script(
        "cd ../lib; git init; git add .; git -c user.name=a -c user.email=a commit -m Start
        cd ../shop; git -c protocol.file.allow=always submodule add ../lib",
    );
    user.assert_verdicts(&[
        Sound(&[("shop/tax.py", "from lib.rates import *\n")]),
        Broken(&[("shop/tax.py", WRONG_RATE)], WRONG),
    ]);
}
