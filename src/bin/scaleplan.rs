use std::process::ExitCode;

use clap::Parser;
use scaleplan::cli::{self, Cli, Outcome};
use scaleplan::memory::{self, Allocator};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    memory::return_freed_pages_at_once();
    match Cli::parse().run() {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Refusals) => ExitCode::from(3),
        Err(error) => cli::report(&error),
    }
}
