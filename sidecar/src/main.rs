fn main() {
    pillion::cli::main()
}
