//! Splits a file into JSON documents, and finds the line that a JSON pointer stands for.

use std::borrow::Cow;
use std::fmt;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_saphyr::Spanned;

use crate::model::ReadError;
use crate::model::read::{NearMiss, Read, from_json};

pub struct File {
    pub name: String,
    text: String,
}

/// A document of a file, or a part of one, as JSON.
pub struct Part<'a> {
    pub file: &'a File,
    pub json: Cow<'a, str>,
    document: usize,
    pointer: String,
}

/// The path itself or, for a directory, the JSON and YAML files in and below it. Hidden and empty ones are left out.
pub fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    add_files(path, &mut files).with_context(|| format!("cannot read {}", path.display()))?;
    if files.is_empty() {
        bail!("{} has no .yaml, .yml or .json file", path.display());
    }
    files.sort_unstable();
    Ok(files)
}

fn add_files(directory: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in directory.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        let is_manifest =
            path.extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|ours| it.eq_ignore_ascii_case(ours)));
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            add_files(&path, files)?;
        } else if is_manifest && path.metadata()?.len() > 0 {
            files.push(path);
        }
    }
    Ok(())
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let (name, read) = if path == Path::new("-") {
            ("standard input".to_owned(), std::io::stdin().read_to_end(&mut bytes))
        } else {
            (path.display().to_string(), std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)))
        };
        read.with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, text: encoding_rs::UTF_8.decode(&bytes).0.into_owned() })
    }

    /// It may be no such thing.
    pub fn as_one_document(&self) -> Part<'_> {
        Part { file: self, json: self.text.trim_start().into(), document: 0, pointer: String::new() }
    }

    pub fn documents(&self) -> Result<Vec<Part<'_>>> {
        // JSON is YAML too, but far quicker to read as itself.
        let as_json: Result<Vec<&RawValue>, _> = serde_json::Deserializer::from_str(&self.text).into_iter().collect();
        let documents: Vec<Cow<str>> = match as_json {
            Ok(documents) => documents.into_iter().map(|raw| raw.get().into()).collect(),
            Err(_) => {
                let documents = self.yaml::<serde_json::Value>().map_err(|error| anyhow!("{}: {error}", self.name))?;
                documents.iter().map(|document| document.to_string().into()).collect()
            }
        };
        let parts = documents.into_iter().enumerate().filter(|(_, json)| json != "null");
        let parts: Vec<_> =
            parts.map(|(document, json)| Part { file: self, json, document, pointer: String::new() }).collect();
        // Helm renders a template that is switched off as comments. Nothing at all is more likely a command that failed.
        if self.text.trim().is_empty() {
            bail!("{} is empty", self.name);
        }
        Ok(parts)
    }

    fn yaml<T: serde::de::DeserializeOwned>(&self) -> Result<Vec<T>, serde_saphyr::Error> {
        // The default budget is for small configuration files. This one grows with the file, and still stops aliases
        // from unfolding without end.
        let size = self.text.len() + (1 << 20);
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_events: 4 * size,
                max_nodes: 2 * size,
                max_total_scalar_bytes: 16 * size,
                max_total_comment_bytes: size,
                max_documents: size,
                max_aliases: size,
                max_merge_keys: size,
                enforce_alias_anchor_ratio: false,
            },
            // `no` and `010` stay as they were typed, since most values here are text.
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
        };
        serde_saphyr::from_multiple_with_options(&self.text, options)
    }
}

impl<'a> Part<'a> {
    pub fn child<'b>(&self, segments: &str, json: &'b str) -> Part<'b>
    where
        'a: 'b,
    {
        Part {
            file: self.file,
            json: json.into(),
            document: self.document,
            pointer: format!("{}{segments}", self.pointer),
        }
    }

    pub fn read<T: Read>(&self) -> Result<(T, Vec<NearMiss>)> {
        from_json(&self.json).map_err(|error: ReadError| self.error(&error.pointer, error.message))
    }

    /// Null if it is nested too deeply.
    pub fn value(&self) -> serde_json::Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// `file:line: at /pointer: message`.
    pub fn error(&self, pointer: &str, message: impl fmt::Display) -> anyhow::Error {
        let pointer = format!("{}{pointer}", self.pointer);
        let line = self.line_of(&pointer).map(|line| format!(":{line}")).unwrap_or_default();
        let field = if pointer.is_empty() { String::new() } else { format!("at {pointer}: ") };
        anyhow!("{}{line}: {field}{message}", self.file.name)
    }

    /// Reads the file again with positions, which only an error is worth.
    fn line_of(&self, pointer: &str) -> Option<u64> {
        let documents = self.file.yaml::<Spanned<Outline>>().ok()?;
        let document = documents.get(self.document)?;
        let mut line = document.referenced.line();
        let mut outline = &document.value;
        for segment in pointer.split('/').skip(1).map(|segment| segment.replace("~1", "/").replace("~0", "~")) {
            let Some((_, child_line, child)) = outline.0.iter().find(|(key, ..)| *key == segment) else { break };
            line = *child_line;
            outline = child;
        }
        Some(line)
    }
}

/// The keys or indices below a value, each with its line.
struct Outline(Vec<(String, u64, Outline)>);

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Outline(Vec::new()))
    }
}

macro_rules! leaves {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("anything")
    }

    leaves!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push((self.0.len().to_string(), item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, Self>()? {
            self.0.push((key.value, key.referenced.line(), value));
        }
        Ok(self)
    }
}
