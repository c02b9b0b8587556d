//! `pillion new`, `build` and `compile`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::print;
use crate::plugin::Engine;
use crate::project::{self, Language};

#[derive(Args)]
pub struct New {
    /// The folder to write it in
    dir: PathBuf,
    /// The plugin's language
    #[arg(long)]
    lang: Language,
}

#[derive(Args)]
pub struct Build {
    /// The project
    #[arg(default_value = ".")]
    dir: PathBuf,
}

#[derive(Args)]
pub struct Compile {
    /// Built plugins
    #[arg(required = true, value_name = "FILE")]
    plugins: Vec<PathBuf>,
}

impl New {
    pub fn run(self) -> Result<()> {
        project::create(&self.dir, self.lang)?;
        Ok(print(format!(
            "Wrote a plugin to {}. In that folder, run `pillion test`, then `pillion build`.\n",
            self.dir.display()
        ))?)
    }
}

impl Build {
    pub fn run(self) -> Result<()> {
        Ok(print(format!("{}\n", project::build(&self.dir)?.display()))?)
    }
}

impl Compile {
    pub fn run(self) -> Result<()> {
        let engine = Engine::default();
        self.plugins.iter().try_for_each(|plugin| Ok(print(format!("{}\n", engine.precompile(plugin)?.display()))?))
    }
}
