//! The order of a release's dispatch tables and of their entries.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex::Regex;

const WIDTH: usize = 100;

/// The table of each of some functions.
pub type Homes<'a> = BTreeMap<&'a str, &'a str>;

/// Each table's name and functions.
pub struct Layout(Vec<(String, Vec<String>)>);

impl Layout {
    /// `newer` and `homes`, the tables of single functions, are needed only where the wheel has no
    /// `ur_ddi.h`.
    pub fn read(headers: &Path, newer: Option<&Self>, homes: &Homes) -> Result<Self> {
        let list = fs::read_to_string(headers.join("ur_api_funcs.def"))?;
        let listed = list.lines().filter_map(|it| it.strip_prefix("_UR_API(")?.strip_suffix(')'));
        let listed: Vec<_> = listed.filter(|name| !name.starts_with("urLoader")).collect();
        let declarations = headers.join("ur_ddi.h");
        let layout = match declarations.exists() {
            true => Self::declared(&fs::read_to_string(declarations)?)?,
            false => {
                Self::grouped(&listed, newer.context("the newest release has no ur_ddi.h")?, homes)?
            }
        };
        let entries = layout.0.iter().flat_map(|(_, functions)| functions);
        ensure!(entries.eq(&listed), "ur_api_funcs.def isn't in the order of the tables");
        Ok(layout)
    }

    pub fn add_unused_slot(&mut self, before: &str) -> Result<()> {
        let place = self.0.iter_mut().find_map(|(_, entries)| {
            Some((entries.iter().position(|entry| entry == before)?, entries))
        });
        let (index, entries) = place.with_context(|| format!("no table has {before}"))?;
        entries.insert(index, "-".into());
        Ok(())
    }

    fn declared(header: &str) -> Result<Self> {
        let (field, comment) = (Regex::new(r"(\w+)\s+(\w+);")?, Regex::new("//.*")?);
        let header = comment.replace_all(header, "");
        let fields = |structure: &str| -> Result<Vec<[&str; 2]>> {
            let start = header.split_once(&format!("struct {structure} {{"));
            let body = start.and_then(|(_, rest)| rest.split_once('}'));
            let (body, _) = body.with_context(|| format!("ur_ddi.h has no {structure}"))?;
            Ok(field.captures_iter(body).map(|found| found.extract().1).collect())
        };
        // The entry of `urQueueFinish` has the type `ur_pfnQueueFinish_t`.
        let function = |[of, _]: [&str; 2]| of.trim_end_matches("_t").replace("_pfn", "");
        let table = |[of, name]: [&str; 2]| {
            Ok((name.to_owned(), fields(of)?.into_iter().map(function).collect()))
        };
        fields("ur_dditable_t")?.into_iter().map(table).collect::<Result<_>>().map(Self)
    }

    /// Takes each function to be in the table that `homes` gives it, or else `newer`.
    fn grouped(functions: &[&str], newer: &Self, homes: &Homes) -> Result<Self> {
        let mut tables: Vec<(String, Vec<String>)> = Vec::new();
        for function in functions.iter().map(|name| name.to_string()) {
            let home = newer.0.iter().find(|(_, entries)| entries.contains(&function));
            let table = homes.get(&*function).copied().or(home.map(|(table, _)| table.as_str()));
            let table = table.with_context(|| format!("no header gives {function} a table"))?;
            match tables.iter_mut().find(|(name, _)| name == table) {
                Some((_, entries)) => entries.push(function),
                None => tables.push((table.into(), vec![function])),
            }
        }
        Ok(Self(tables))
    }

    /// As in `layouts.txt`.
    pub fn text(&self, newer: Option<&Self>) -> String {
        let mut text = String::new();
        for table @ (name, functions) in &self.0 {
            let mut line = format!("{name}:");
            let is_new = newer.is_none_or(|newer| !newer.0.contains(table));
            for function in functions.iter().filter(|_| is_new) {
                if line.len() + function.len() >= WIDTH {
                    text += &(std::mem::replace(&mut line, "   ".into()) + "\n");
                }
                line = line + " " + function;
            }
            text += &(line + "\n");
        }
        text
    }
}
