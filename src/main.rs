//! The `stepseal` command.

/// Bulk work frees each chunk on another thread than made it, and the system allocator pays for that in
/// page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    stepseal::cli::main(std::env::args_os()).into()
}
