fn main() -> Result<(), lambda_runtime::Error> {
    nightshift_functions::serve(nightshift_functions::handlers::erase)
}
