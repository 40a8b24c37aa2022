use std::process::ExitCode;

use scaleplan::actuator::{self, Exit};
use scaleplan::program::memory::{self, Allocator};
use scaleplan::program::{printable, report};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    memory::return_freed_pages_at_once();
    let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    match actuator::start(arguments).await {
        Ok(Exit::Stopped) => ExitCode::SUCCESS,
        Ok(Exit::Checked(findings)) => {
            print!("{}", printable(&findings.report));
            ExitCode::from(u8::from(!findings.is_complete))
        }
        Err(error) => report(&error),
    }
}
