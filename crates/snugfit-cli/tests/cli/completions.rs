//! `snugfit completions`.

use crate::support::{run, snugfit};

#[test]
fn every_shell_gets_a_script_that_knows_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let outcome = run(&mut snugfit(&format!("completions {shell}")), 0);
        assert!(outcome.stdout.contains("verbose"), "{shell}");
        assert_eq!(outcome.stderr, "");
    }
}
