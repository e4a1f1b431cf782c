//! A file of `tests/sycl`: what its first comment asks for, and how it is built.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;

use crate::differential::{Preset, Program};
use crate::process::Checked;
use crate::releases::list::List;
use crate::setup::{level_zero, sycl_compiler};
use crate::stack::Stack;

const DEFAULT_PRESETS: [Preset; 4] = [Preset::Bmg, Preset::Dg2, Preset::Pvc, Preset::Tgllp];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Compiler {
    Icpx,
    /// It builds no device code, but takes the newest release's headers.
    #[value(name = "g++")]
    Gcc,
}

#[derive(Debug, PartialEq)]
pub struct Source {
    path: PathBuf,
    pub compilers: Vec<Compiler>,
    flags: Vec<String>,
    pub presets: Vec<Preset>,
}

impl Source {
    pub fn all(folder: &Path) -> Result<Vec<Self>> {
        let read = |path: PathBuf| {
            Self::parse(&path, &fs::read_to_string(&path)?).context(path.display().to_string())
        };
        files(folder, "cpp")?.into_iter().map(read).collect()
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let words = |key: &str| -> Vec<_> {
            let comment = text.lines().map_while(|line| line.strip_prefix("//"));
            let values = comment.filter_map(|line| line.trim().strip_prefix(key));
            values.flat_map(str::split_whitespace).map(String::from).collect()
        };
        Ok(Self {
            path: path.into(),
            compilers: values(&words("compilers:"), &[Compiler::Icpx])?,
            flags: words("flags:"),
            presets: values(&words("presets:"), &DEFAULT_PRESETS)?,
        })
    }

    pub fn name(&self, compiler: Compiler) -> String {
        let stem = self.path.file_stem().unwrap_or_default().display();
        format!("{stem}{}", if compiler == Compiler::Gcc { "-newest" } else { "" })
    }

    /// The program is kept in the cache for as long as the source, the headers and the command stay.
    pub fn build(&self, compiler: Compiler, stack: &Stack, presets: &[Preset]) -> Result<Program> {
        let (mut command, release) = match compiler {
            Compiler::Icpx => {
                let prefix = sycl_compiler::install(&stack.cache)?.context("no conda client")?;
                let mut command = Command::new(prefix.join("bin/icpx"));
                command.args(["-fsycl", "-O1", "-Xarch_host", "-O0"]);
                (command, sycl_compiler::RELEASE.into())
            }
            Compiler::Gcc => {
                let mut command = Command::new("g++");
                command.arg("-isystem").arg(stack.oneapi.prefix.join("include"));
                command.arg("-L").arg(stack.oneapi.prefix.join("lib"));
                (command, List::read()?.versions()[0].to_owned())
            }
        };
        let folder = self.path.parent().context("a file has a folder")?;
        command
            .args(["-std=c++17", "-Wall", "-Werror"])
            .args(self.path.file_name())
            .args(&self.flags);
        command.arg("-isystem").arg(level_zero::headers(&stack.cache)?);
        command.arg(level_zero::loader(&stack.cache)?.join("libze_loader.so.1"));
        command.args((compiler == Compiler::Gcc).then_some("-lsycl"));
        command.arg("-Wl,--allow-shlib-undefined");

        let mut recipe = format!("{command:?}\n{}", fs::read_to_string(&self.path)?);
        for header in files(folder, "hpp")? {
            recipe += &fs::read_to_string(header)?;
        }
        let name = self.name(compiler);
        let built = stack.cache.installed(&format!("sycl-test-{name}"), &recipe, |built| {
            fs::create_dir(built)?;
            // These may lead to another release.
            for variable in ["CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"] {
                command.env_remove(variable);
            }
            command.arg("-o").arg(built.join(&name)).current_dir(folder).run_aside()
        })?;
        Program::new(&built.join(name), presets, &release)
    }
}

fn values<T: ValueEnum>(words: &[String], default: &[T]) -> Result<Vec<T>> {
    let value = |word: &String| T::from_str(word, true).map_err(|error| anyhow!(error));
    if words.is_empty() { Ok(default.into()) } else { words.iter().map(value).collect() }
}

fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_comment_sets_flags_and_presets() {
        let parse = |text| Source::parse(Path::new("a.cpp"), text);
        let source =
            parse("// A.\n// flags: -g -O0\n// presets: pvc-2x2\n\n// flags: -w\n").unwrap();
        assert_eq!(
            (source.flags.join(" "), source.presets),
            ("-g -O0".into(), vec![Preset::Pvc2x2])
        );
        assert_eq!(parse("").unwrap().presets, DEFAULT_PRESETS);
        assert!(parse("// presets: pcv").unwrap_err().to_string().contains("pcv"));
    }
}
