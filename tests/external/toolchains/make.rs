use crate::user::Change::{Broken, Sound};
use crate::user::User;

#[test]
fn a_program_that_the_tests_do_not_need_must_build() {
    let makefile =
        "all: shop\nshop: shop.c\ntest:\n\tgrep -q 20 rate || ! echo The rate is wrong\n";
    let user = User::with(&[("Makefile", makefile), ("shop.c", "int main() {}\n"), ("rate", "20")]);
    user.assert_verdicts(&[
        Sound(&[("shop.c", "int main() { return 0; }\n")]),
        Broken(&[("shop.c", "int main( {\n")], "shop.c:1"),
        Broken(&[("rate", "21")], "The rate is wrong"),
    ]);
}

#[test]
fn a_committed_object_file_does_not_stand_in_for_its_source() {
    let makefile = "test: shop\n\t./shop\nshop: shop.o\n";
    let user = User::with(&[("Makefile", makefile), ("shop.c", "int main() {}\n")]);
    user.run_script("make shop.o");
    user.assert_verdicts(&[
        Sound(&[("shop.c", "int main() { return 0; }\n")]),
        Broken(&[("shop.c", "int main( {\n")], "shop.c:1"),
    ]);
}
