//! From text to a [`File`], with errors that name the line. They never quote it: it may hold a secret.

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::file::File;

type Env<'a> = &'a dyn Fn(&str) -> Option<String>;
/// Where in the text, and what.
type Problem = (usize, String);

pub fn read(text: &str, env: Env<'_>) -> Result<File, String> {
    read_with(text, |table| table.iter_mut().try_for_each(|(_, value)| expand_all(value, env)))
}

/// Only what concerns plugins, so that a deployment's file can be used without its environment.
pub fn read_plugins(text: &str, env: Env<'_>) -> Result<File, String> {
    read_with(text, |table| {
        *table = table.remove_entry("pipeline").into_iter().collect();
        let Some((_, DeValue::Array(pipelines))) = table.iter_mut().next().map(|(key, it)| (key, it.get_mut())) else {
            return Ok(());
        };
        for pipeline in pipelines.iter_mut() {
            let DeValue::Table(pipeline) = pipeline.get_mut() else { continue };
            for (key, value) in pipeline.iter_mut() {
                let needed = ["plugin", "batch"].contains(&&**key.get_ref());
                expand_all(value, &|name| env(name).or_else(|| (!needed).then(|| name.to_owned())))?;
            }
        }
        Ok(())
    })
}

fn read_with(text: &str, prepare: impl FnOnce(&mut DeTable<'_>) -> Result<(), Problem>) -> Result<File, String> {
    let located = |at: usize, problem: &str| format!("line {}: {problem}", text[..at].matches('\n').count() + 1);
    let explained = |error: toml::de::Error| {
        let problem = with_suggestion(error.message());
        error.span().map_or(problem.clone(), |span| located(span.start, &problem))
    };
    let mut table = DeTable::parse(text).map_err(explained)?;
    prepare(table.get_mut()).map_err(|(at, problem)| located(at, &problem))?;
    File::deserialize(Deserializer::from(table)).map_err(explained)
}

fn expand_all(value: &mut Spanned<DeValue<'_>>, env: Env<'_>) -> Result<(), Problem> {
    let at = value.span().start;
    match value.get_mut() {
        DeValue::String(text) => *text = expand(text, env).map_err(|problem| (at, problem))?.into(),
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| expand_all(item, env))?,
        DeValue::Table(table) => table.iter_mut().try_for_each(|(_, item)| expand_all(item, env))?,
        _ => {}
    }
    Ok(())
}

/// Replaces each `${NAME}`. What a variable holds stays text: it is neither parsed nor expanded again.
fn expand(mut text: &str, env: Env<'_>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            text = after;
            continue;
        }
        let (name, rest) = after.split_once('}').ok_or("`${` is never closed; write `$${` for a literal one")?;
        let value = env(name).ok_or_else(|| format!("the environment variable {name} is not set"))?;
        expanded.extend([before, &value]);
        text = rest;
    }
    Ok(expanded + text)
}

/// Rewords serde's messages in TOML's terms, and adds the nearest known name to one about an unknown name.
fn with_suggestion(message: &str) -> String {
    let message = message.trim().replace("unknown field", "unknown key").replace("unknown variant", "unknown value");
    let message = message.replace("missing field", "missing key");
    if message == "invalid type: map, expected a sequence" {
        return "a pipeline's header has two brackets: [[pipeline]]".into();
    }
    let mut names = message.split('`').skip(1).step_by(2);
    let Some(unknown) = names.next().filter(|_| message.starts_with("unknown")).map(str::to_lowercase) else {
        return message;
    };
    let nearest = names.map(|known| (strsim::jaro_winkler(&unknown, known), known)).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, known)) if likeness > 0.8 => format!("{message}; did you mean `{known}`?"),
        _ => message,
    }
}
