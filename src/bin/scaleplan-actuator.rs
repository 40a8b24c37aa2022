use std::process::ExitCode;

use scaleplan::actuator::{self, Exit};
use scaleplan::cli::printable;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    match actuator::start(arguments).await {
        Ok(Exit::Stopped) => ExitCode::SUCCESS,
        Ok(Exit::Checked(report, is_complete)) => {
            print!("{}", printable(&report));
            ExitCode::from(u8::from(!is_complete))
        }
        Err(error) => scaleplan::cli::report(&error),
    }
}
