use std::process::ExitCode;

use clap::Parser;
use scaleplan::cli::{Cli, Outcome, printable};

fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Refusals) => ExitCode::from(3),
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
