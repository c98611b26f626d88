fn main() -> std::process::ExitCode {
    stencilc::cli::main(std::env::args_os()).into()
}
