use std::process::ExitCode;

use clap::Parser;
use scaleplan::cli::{self, Cli, Outcome};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Refusals) => ExitCode::from(3),
        Err(error) => cli::report(&error),
    }
}
