//! The `snugfit` command.

fn main() {}
