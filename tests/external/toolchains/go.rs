use crate::user::Change::{Broken, Sound};
use crate::user::{Files, User};

const FAILING_TEST: &str =
    "package tax\nimport \"testing\"\nfunc TestAddsVat(t *testing.T) { t.Fail() }\n";
const WRONG_TYPE: &str = "package tax\nvar Rate int = \"twenty\"\n";
const TAX_MODULE: &str = "module example.test/tax\ngo 1.22\n";

/// A workspace in which `shop` finds `tax` only through go.work, which does not list `apart`.
const WORKSPACE: Files = &[
    ("go.work", "go 1.22\nuse (\n\t./shop\n\t./tax // rates\n)\n"),
    ("shop/go.mod", "module example.test/shop\ngo 1.22\n"),
    ("shop/shop.go", "package shop\nimport \"example.test/tax\"\nvar Rate = tax.Rate\n"),
    ("tax/go.mod", TAX_MODULE),
    ("tax/tax.go", "package tax\nvar Rate = 20\n"),
    ("apart/go.mod", "module example.test/apart\ngo 1.22\n"),
    ("apart/tax.go", "package tax\n"),
];

#[test]
fn nested_modules_and_packages_without_tests_are_judged() {
    let user = User::with(&[
        ("go.mod", "module example.test/shop\ngo 1.22\n"),
        ("shop.go", "package shop\n"),
        ("cmd/till/main.go", "package main\nfunc main() {}\n"),
        ("cmd/scale/main.go", "package main\nfunc main() {}\n"),
        ("untested/tax.go", "package tax\n"),
        ("it's nested/go.mod", TAX_MODULE),
        ("it's nested/tax.go", "package tax\n"),
        ("tools/go.mod", "module example.test/tools\ngo 1.22\n"),
        ("testdata/go.mod", "broken"),
    ]);
    user.assert_verdicts(&[
        Sound(&[("shop.go", "package shop\nvar  A = 1\n"), ("testdata/broken.go", "func (")]),
        Broken(&[("untested/tax.go", WRONG_TYPE)], "tax.go:2"),
        Broken(&[("it's nested/tax_test.go", FAILING_TEST)], "TestAddsVat"),
        Broken(&[("new/go.mod", TAX_MODULE), ("new/tax.go", WRONG_TYPE)], "tax.go:2"),
        Broken(&[("cmd/till/main.go", "package main\nfunc run() {}\n")], "main is undeclared"),
        Broken(&[("shop_windows.go", "package shop\nfunc (\n")], "shop_windows.go:2"),
    ]);
}

#[test]
fn each_module_is_judged_whether_or_not_go_work_lists_it() {
    User::with(WORKSPACE).assert_verdicts(&[
        Sound(&[("tax/tax.go", "package tax\nvar Rate = 21\n")]),
        Broken(&[("tax/tax_test.go", FAILING_TEST)], "TestAddsVat"),
        Broken(&[("apart/tax.go", WRONG_TYPE)], "tax.go:2"),
        Broken(&[("go.work", "use (\n")], "go.work:"),
    ]);
}

#[test]
fn a_go_work_that_git_ignores_still_joins_the_modules() {
    User::with(&[WORKSPACE, &[(".gitignore", "go.work\n")]].concat()).assert_verdicts(&[
        Sound(&[("tax/tax.go", "package tax\nvar Rate = 21\n")]),
        Broken(&[("tax/tax.go", "package tax\n")], "undefined: tax.Rate"),
    ]);
}
