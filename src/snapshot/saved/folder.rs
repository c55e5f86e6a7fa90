//! Chooses among the files of a folder or an archive. In a bundle only its lists count; elsewhere every JSON and YAML
//! file with an object must be understood. A tar file can show that it is a bundle late, so that is settled at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;

use super::Saved;
use super::add::NoObject;
use super::bundle::{self, BundleMember};
use super::sources::{Input, MAX_MIB, TooLarge};
use super::traces::{Search, Searched};
use crate::api::resource::Resource;

const TEXTS: [&str; 3] = [".json", ".yaml", ".yml"];
const ARCHIVES: [&str; 4] = [".tar", ".tar.gz", ".tgz", ".zip"];
/// A controller logs the objects that it sees. `logs.txt` is the name in `kubectl cluster-info dump`.
const LOGS: [&str; 3] = [".log", ".logs", "/logs.txt"];
const PASSED_OVER: &str =
    "it was passed over for its name, and may hold a pod that is being deleted; pass it with -f, or move it away";
const MAX_TIMESTAMP_BYTES: u64 = 1024;

pub(super) struct Folder<'a> {
    source: Input<'a>,
    /// The folders that are bundles.
    roots: BTreeSet<String>,
    bundles: BTreeMap<String, Saved>,
    /// The files that have no place in a bundle's layout.
    loose: Vec<(String, anyhow::Result<Saved>)>,
    /// The first file, if its name does not say what it is. It counts if it stays the only one.
    unnamed: Option<(String, anyhow::Result<Saved>)>,
    /// The files that may hold a stuck pod and give none, each with the reason.
    doubts: Vec<(String, String)>,
    /// How many more bytes may be searched for such a pod.
    search_budget: u64,
    files: usize,
    gathered_at: Option<Timestamp>,
}

impl<'a> Folder<'a> {
    /// `paths` are those of the files to come, where they are known.
    pub fn new(source: Input<'a>, paths: impl IntoIterator<Item = String>) -> Self {
        let root = |path: String| {
            BundleMember::at(&path).filter(BundleMember::proves_a_bundle).map(|member| member.root.into())
        };
        let (roots, bundles) = (paths.into_iter().filter_map(root).collect(), BTreeMap::new());
        Self {
            source,
            roots,
            bundles,
            loose: Vec::new(),
            unnamed: None,
            doubts: Vec::new(),
            search_budget: MAX_MIB << 20,
            files: 0,
            gathered_at: None,
        }
    }

    /// The rest of `path`, below the nearest bundle that holds it.
    fn within_bundle<'p>(&self, path: &'p str) -> Option<&'p str> {
        self.roots.iter().rev().find_map(|root| path.strip_prefix(root))
    }

    /// Fails only if the input is too large.
    pub fn offer<R: Read>(
        &mut self,
        path: &str,
        size: u64,
        open: impl FnOnce() -> anyhow::Result<R>,
    ) -> anyhow::Result<()> {
        let (parent, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        if name.starts_with('.') {
            return Ok(());
        }
        self.files += 1;
        let source = Input { name: path, nesting: self.source.nesting + 1, ..self.source };
        let lower = name.to_lowercase();
        let is_text = TEXTS.iter().any(|end| lower.trim_end_matches(".gz").ends_with(end));
        let is_archive = ARCHIVES.iter().any(|end| lower.ends_with(end));
        let is_packed = is_archive || lower.ends_with(".gz");
        let is_log = LOGS.iter().any(|end| path.trim_end_matches(".gz").ends_with(end));
        let inside = self.within_bundle(path);
        let is_loose = inside.is_none_or(|rest| rest == name);

        if let Some(member) = BundleMember::at(path) {
            self.roots.extend(member.proves_a_bundle().then(|| member.root.into()));
            let saved = self.bundles.entry(member.root.into()).or_default();
            let read = open().and_then(|mut file| saved.add_member(source.text(&mut file, size)?, path, &member));
            read.unwrap_or_else(|error| {
                saved.inventory.note_gap(member.kind.name, member.namespace, format!("{path}: {error:#}"))
            });
        } else if name == "timestamp" {
            let text = open().and_then(|file| Ok(std::io::read_to_string(file.take(MAX_TIMESTAMP_BYTES))?));
            let time = bundle::gathered_at(&text.unwrap_or_default());
            self.roots.extend(time.map(|_| parent.into()));
            self.gathered_at = self.gathered_at.max(time);
        } else if is_text && is_loose || is_archive && inside.is_none() {
            let mut is_clear = false;
            let read = open().and_then(|file| {
                let mut file = Searched(file, Search::for_objects());
                let read = source.stream(&mut file, size);
                is_clear = read.is_ok() || !is_packed && file.proves_clear(&mut self.search_budget);
                read
            });
            self.doubts.extend(read.as_ref().err().filter(|_| !is_clear).map(|why| (path.into(), format!("{why:#}"))));
            // A file that is named for pods may hold the error that kubectl printed in their place.
            let is_foreign =
                is_clear && !lower.contains("pod") && read.as_ref().is_err_and(anyhow::Error::is::<NoObject>);
            self.loose.extend((!is_foreign).then(|| (path.into(), read)));
        } else if is_loose {
            let mut file = open().map(|file| Searched(file, Search::for_deletion()));
            if self.files == 1 && inside.is_none() {
                let left = source.allowance.0.get();
                let read =
                    file.as_mut().map_err(|error| anyhow!("{error:#}")).and_then(|file| source.stream(file, size));
                self.unnamed = Some((path.into(), read));
                source.allowance.0.set(left);
            }
            let is_clear = is_log || !is_packed && file.is_ok_and(|file| file.proves_clear(&mut self.search_budget));
            if !is_clear {
                self.doubts.push((path.into(), PASSED_OVER.into()));
            }
        }
        if self.files > 1 {
            self.unnamed = None;
        }
        if source.allowance.covers(0) { Ok(()) } else { Err(TooLarge).context(path.to_owned()) }
    }

    pub fn note_failure(&mut self, path: String, error: anyhow::Error) {
        match BundleMember::at(&path) {
            Some(member) => {
                let saved = self.bundles.entry(member.root.into()).or_default();
                saved.inventory.note_gap(member.kind.name, member.namespace, format!("{path}: {error:#}"));
            }
            None => {
                self.doubts.push((path.clone(), format!("{error:#}")));
                self.loose.push((path, Err(error)));
            }
        }
    }

    pub fn finish(mut self) -> anyhow::Result<Saved> {
        self.roots.retain(|root| self.bundles.keys().any(|bundle| bundle.starts_with(root)));
        let mut loose = std::mem::take(&mut self.loose);
        // Someone may have put a dump of their own beside a bundle's top files.
        loose.retain(|(path, read)| self.within_bundle(path).is_none_or(|rest| read.is_ok() && !rest.contains('/')));
        let mut doubts = std::mem::take(&mut self.doubts);
        doubts.retain(|(path, _)| {
            self.unnamed.is_none() && self.within_bundle(path).is_none_or(|rest| !rest.contains('/'))
        });
        loose.extend(self.unnamed);
        if loose.is_empty() && self.bundles.is_empty() {
            bail!("it holds no .json or .yaml file with a Kubernetes object");
        }
        let mut all = Saved::default();
        for (path, read) in self.bundles.into_iter().map(|(root, saved)| (root, Ok(saved))).chain(loose) {
            read.and_then(|saved| all.merge(saved)).with_context(|| path)?;
        }
        for (path, why) in &doubts {
            all.inventory.note_gap(Resource::PODS.kind, None, format!("{path}: {why}"));
        }
        all.saved_at = self.gathered_at.filter(|_| !self.roots.is_empty()).or(all.saved_at);
        Ok(all)
    }
}
