//! Errors and other text for a terminal.

use std::process::ExitCode;

/// Prints an error, or the help that was asked for, and returns the status for `main`.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let _ = usage.print();
        return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
    }
    eprintln!("error: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}

/// Escapes control characters other than line ends, so that a label cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}
