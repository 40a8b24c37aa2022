use std::process::ExitCode;

use clap::Parser;
use scaleplan::cli::{Cli, Outcome};
use scaleplan::program::memory::{self, Allocator};
use scaleplan::program::report;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    memory::return_freed_pages_at_once();
    match Cli::parse().run() {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Refusals) => ExitCode::from(3),
        Err(error) => report(&error),
    }
}
