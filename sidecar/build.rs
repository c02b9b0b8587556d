//! Generates the gRPC code from `proto/`, with no need for `protoc`, and lists the files that `pillion new` writes.

#[path = "src/project/sources.rs"]
mod sources;

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result = std::result::Result<(), Box<dyn Error>>;

fn main() -> Result {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    generate_api(&out)?;
    list_sdks(&out)
}

fn generate_api(out: &Path) -> Result {
    println!("cargo::rerun-if-changed=../proto");
    let mut compiler = protox::Compiler::new(["../proto"])?;
    let files = ["offsets", "dead_letters", "status"].map(|name| format!("pillion/v1/{name}.proto"));
    compiler.include_source_info(true).include_imports(true).open_files(files)?;
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    Ok(tonic_prost_build::compile_fds(compiler.file_descriptor_set())?)
}

/// Writes an array of each file's path below `sdk/`, whether it is executable, and its text.
fn list_sdks(out: &Path) -> Result {
    use std::os::unix::fs::PermissionsExt;

    let (sdk, mut list) = (fs::canonicalize("../sdk")?, String::new());
    for path in sources::files(&sdk) {
        let name = path.strip_prefix(&sdk)?.to_string_lossy();
        let own_test = !name.starts_with("templates/") && (name.contains("/tests/") || name.ends_with("_test.go"));
        if !own_test && !name.ends_with("package-lock.json") && !name.contains("/dist/") {
            // Not the folders, in which the SDKs' own tools leave much behind.
            println!("cargo::rerun-if-changed={}", path.display());
            let executable = fs::metadata(&path)?.permissions().mode() & 0o100 != 0;
            writeln!(list, "({name:?}, {executable}, include_str!({path:?})),")?;
        }
    }
    Ok(fs::write(out.join("sdk_files.rs"), format!("&[{list}]"))?)
}
