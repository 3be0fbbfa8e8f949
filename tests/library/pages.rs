use std::{fs, io::Write, os::unix::fs::symlink, path::PathBuf, thread, time::Duration};

use stepseal::{
    Error, Result, Settings, Step,
    api::{Answers, ListNodes},
    error::PageError,
    history,
    pages::{
        self, Author, CheckedOut, PageAuthor, PageChange, PageFolder,
        PageOutcome::{self, *},
        PageTier,
    },
    snapshot,
};

use crate::support::{Fixture, contents};

fn change(path: &str, text: Option<&str>, base: Option<&str>) -> PageChange {
    PageChange { path: path.into(), text: text.map(Into::into), tier: None, base: base.map(Into::into) }
}

impl Fixture {
    fn write(&self, change: PageChange) -> Result<PageOutcome> {
        let writer = self.log.writer()?;
        Ok(pages::write(&writer, &[change], Author::default())?[0].outcome)
    }

    fn put(&self, path: &str, text: &str) -> PageOutcome {
        self.write(change(path, Some(text), None)).unwrap()
    }

    fn text(&self, path: &str, at: Option<&str>) -> Option<String> {
        pages::get(&self.log.reader().unwrap(), path, at).unwrap()?.text
    }

    fn file(&self, path: &str) -> PathBuf {
        self.root.path().join("notes").join(path)
    }

    fn save(&self, path: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.file(path).parent().unwrap())
            .and_then(|()| fs::write(self.file(path), text))
            .unwrap();
    }

    /// What changed.
    fn sync(&self) -> Result<Vec<String>> {
        let written =
            PageFolder::at(&self.file(""))?.sync(&self.service().pages(), &PageAuthor::default(), None)?;
        Ok(written
            .iter()
            .filter(|one| one.outcome != Unchanged)
            .map(|one| format!("{:?} {}", one.outcome, one.path))
            .collect())
    }

    fn checkout(&self, at: Option<&str>) -> Result<CheckedOut> {
        PageFolder::at(&self.file(""))?.checkout(&self.service().pages(), at)
    }
}

#[test]
fn versions_form_a_chain_and_name_the_step_that_wrote_them() {
    for reproducible in [false, true] {
        let fixture = Fixture::with(&Settings { reproducible, ..Settings::default() }, 1);
        let step = fixture.add(0..1).node("k0");
        assert_eq!(
            ["a", "a", "b", "a"].map(|text| fixture.put("./p", text)),
            [Added, Unchanged, Changed, Changed]
        );
        assert_eq!([(); 2].map(|()| fixture.write(change("p", None, None)).unwrap()), [Removed, Unchanged]);
        let again = PageChange { tier: Some(PageTier::Working), ..change("p", Some(""), None) };
        pages::write(
            &fixture.log.writer().unwrap(),
            &[again],
            Author { causes: &[step.id], agent: Some("me") },
        )
        .unwrap();
        assert_eq!(fixture.put("p", "c"), Changed);

        let reader = fixture.log.reader().unwrap();
        let history = pages::history(&reader, "p").unwrap();
        assert_eq!(reader.link(history[4].index).unwrap().parents, [step.index, history[3].index]);
        assert_eq!(
            (history[5].tier, history[5].version, reader.runs().unwrap().count()),
            (PageTier::Working, 6, 1)
        );
        let texts = ["v2", "3", "v4", &history[4].id.to_string()].map(|at| fixture.text("p", Some(at)));
        assert_eq!(texts, [Some("b".into()), Some("a".into()), None, Some(String::new())]);
        assert_eq!(history::impact(&reader, step.index, None).unwrap().len(), 3);

        let copy = Fixture::with(&Settings::default(), 2);
        copy.append(fixture.export()).unwrap();
        assert_eq!(pages::history(&copy.log.reader().unwrap(), "p").unwrap(), history);
    }
}

#[test]
fn no_path_leads_out_of_a_folder_however_it_is_appended() {
    let fixture = Fixture::new();
    for path in [
        "",
        "/a",
        "a/",
        "a//b",
        "..",
        "a/../b",
        ".git/config",
        "a\\b",
        "a\nb",
        &"a".repeat(256),
        &["a"; 506].join("/"),
    ] {
        assert!(fixture.write(change(path, Some("x"), None)).is_err(), "{path}");
        assert!(
            fixture
                .log
                .writer()
                .unwrap()
                .append(Step::new("page").run(format!("stepseal.page/{path}")))
                .is_err()
        );
    }
    assert!(fixture.log.writer().unwrap().append(Step::new("other").run("stepseal.page/a")).is_err());
    assert_eq!([&["a"; 505].join("/"), "é/a b..c"].map(|path| fixture.put(path, "x")), [Added; 2]);
}

#[test]
fn with_a_base_a_concurrent_write_is_merged_or_refused() {
    let base = "one\ntwo\nthree\nfour\n";
    for (theirs, ours, expected) in [
        (
            Some("ONE\ntwo\nthree\nfour\n"),
            Some("one\ntwo\nthree\nfour\nfive"),
            Some("ONE\ntwo\nthree\nfour\nfive"),
        ),
        (Some("ONE\ntwo\nthree\n"), Some("ONE\ntwo\nthree\nfour\n"), Some("ONE\ntwo\nthree\n")),
        (Some("one\nthree\nfour\n"), Some(base), Some("one\nthree\nfour\n")),
        (Some("one\nTWO\nthree\nfour\n"), Some("one\n2\nthree\nfour\n"), None),
        (Some("one\nTWO\nthree\nfour\n"), Some("one\ntwo\nTHREE\nfour\n"), None),
        (Some("one\ntwo\nthree\nfour\na\n"), Some("one\ntwo\nthree\nfour\nb\n"), None),
        (None, Some("edited"), None),
        (Some("edited"), None, None),
    ] {
        let fixture = Fixture::new();
        fixture.put("p", base);
        fixture.write(change("p", theirs, None)).unwrap();
        let outcome = fixture.write(change("p", ours, Some("v1")));
        assert_eq!(
            matches!(outcome, Err(Error::Page(PageError::Conflict(_)))),
            expected.is_none(),
            "{ours:?}"
        );
        assert_eq!(fixture.text("p", None).as_deref(), expected.or(theirs));
        if outcome.as_ref().is_ok_and(|&outcome| outcome == Merged) {
            assert!(!pages::diff(&fixture.log.reader().unwrap(), "p", None, None).unwrap().contains("+ONE"));
        }
        let count = fixture.nodes().len();
        assert!(
            fixture.write(change("p", ours, Some("v1"))).is_ok() == outcome.is_ok()
                && fixture.nodes().len() == count
        );
    }
}

#[test]
fn no_edit_is_lost_among_racing_writers() {
    let fixture = Fixture::new();
    fixture.put("p", &(0..6).map(|n| format!("{n}:\n--\n")).collect::<String>());
    let edit = |n| {
        let writer = fixture.log.writer().unwrap();
        for _ in 0..5 {
            let page = pages::get(&writer.reader().unwrap(), "p", None).unwrap().unwrap();
            let text = page.text.unwrap().replace(&format!("{n}:"), &format!("{n}:+"));
            pages::write(&writer, &[change("p", Some(&text), Some(&page.id.to_string()))], Author::default())
                .unwrap();
        }
    };
    thread::scope(|scope| (0..6).for_each(|n| _ = scope.spawn(move || edit(n))));
    assert_eq!(
        fixture.text("p", None).unwrap(),
        (0..6).map(|n| format!("{n}:+++++\n--\n")).collect::<String>()
    );
}

#[test]
fn a_restore_is_a_new_version_and_can_be_undone() {
    let fixture = Fixture::new();
    ["kept", "edited", "removed"].into_iter().for_each(|path| _ = fixture.put(path, "old secret"));
    snapshot::take(&fixture.log.writer().unwrap(), Some("good")).unwrap();
    ["edited", "added"].into_iter().for_each(|path| _ = fixture.put(path, "new\n"));
    fixture.write(change("removed", None, None)).unwrap();
    let all = || ["added", "edited", "kept", "removed"].map(|path| fixture.text(path, None));
    let found = || {
        fixture
            .peer()
            .all(&ListNodes { pages: true, text: Some("secret".into()), ..Default::default() })
            .unwrap()
            .len()
    };
    let (bad, restore) = (all(), |from: String| {
        fixture.service().pages().restore(None, &from, &PageAuthor::default()).unwrap()
    });
    assert_eq!(found(), 1);
    let diff = pages::diff(&fixture.log.reader().unwrap(), "edited", Some("good"), None).unwrap();
    assert_eq!(
        diff,
        "--- edited\tv1\n+++ edited\tv2\n@@ -1 +1 @@\n-old secret\n\\ No newline at end of file\n+new\n"
    );

    let restored = restore("good".into());
    assert_eq!(restored.pages.iter().map(|one| one.outcome).collect::<Vec<_>>(), [Removed, Changed, Added]);
    assert_eq!(found(), 3);
    restore(format!("@{}", restored.undo.unwrap().index));
    assert_eq!(all(), bad);
    let writer = fixture.log.writer().unwrap();
    assert_eq!(pages::restore(&writer, "edited", "good", Author::default()).unwrap().version, 5);
    assert!(pages::restore(&writer, "added", "good", Author::default()).is_err());
}

#[test]
fn sync_records_edits_and_deletions_and_undoes_nothing_that_others_wrote() {
    let fixture = Fixture::new();
    fixture.save("a.md", "1\n2\n3\n");
    fixture.save("deep/b.MD", b"\xff\xfeb\0\xe9\0");
    ["stale.md", "skipped.txt", ".hidden/c.md"].into_iter().for_each(|path| fixture.save(path, "x"));
    symlink(fixture.path("log.json"), fixture.file("link.md")).unwrap();
    assert_eq!(fixture.sync().unwrap(), ["Added a.md", "Added deep/b.MD", "Added stale.md"]);
    assert_eq!(fixture.text("deep/b.MD", None).unwrap(), "bé");

    [("a.md", "one\n2\n3\n"), ("stale.md", "newer"), ("theirs.md", "theirs")]
        .into_iter()
        .for_each(|(path, text)| _ = fixture.put(path, text));
    fixture.save("a.md", "1\n2\nthree\n");
    fs::remove_file(fixture.file("deep/b.MD")).unwrap();
    fixture.save("theirs.md", "ours");
    let before = fixture.export();
    assert!(
        matches!(fixture.sync(), Err(Error::Page(PageError::Conflict(paths))) if paths == ["theirs.md"])
            && fixture.export() == before
    );
    fs::remove_file(fixture.file("theirs.md")).unwrap();
    assert_eq!(fixture.sync().unwrap(), ["Merged a.md", "Removed deep/b.MD"]);
    fixture.save("a.md", "1\n2\n3\n");
    assert_eq!(fixture.sync().unwrap(), ["Merged a.md"]);
    assert_eq!(
        ["a.md", "stale.md", "theirs.md"].map(|path| fixture.text(path, None).unwrap()),
        ["one\n2\n3\n", "newer", "theirs"]
    );

    fixture.save("deep/b.MD", "bé");
    assert_eq!(fixture.sync().unwrap(), ["Added deep/b.MD"]);
    fs::rename(fixture.file("deep"), fixture.file(".moved"))
        .and_then(|()| symlink(".moved", fixture.file("deep")))
        .unwrap();
    assert!(fixture.sync().unwrap_err().to_string().contains("symbolic link"));
    fs::remove_file(fixture.file("deep")).unwrap();
    let other = Fixture::with(&Settings::default(), 2);
    let strange = PageFolder::at(&fixture.file("")).unwrap().sync(
        &other.service().pages(),
        &PageAuthor::default(),
        None,
    );
    assert!(strange.unwrap_err().to_string().contains(".stepseal-pages"));

    fixture.save("latin.md", b"ok\ncaf\xe9");
    assert!(fixture.sync().unwrap_err().to_string().contains("line 2 of"));
}

#[test]
fn sync_waits_for_a_file_that_is_being_written() {
    let fixture = Fixture::new();
    fixture.save("slow.md", "");
    let mut file = fs::File::create(fixture.file("slow.md")).unwrap();
    thread::scope(|scope| {
        scope.spawn(move || {
            (0..30)
                .for_each(|_| _ = (file.write(b"line\n").unwrap(), thread::sleep(Duration::from_millis(50))))
        });
        fixture.sync().unwrap();
    });
    assert_eq!(fixture.text("slow.md", None).unwrap(), "line\n".repeat(30));
}

#[test]
fn checkout_goes_back_and_forth_but_never_over_unrecorded_edits() {
    let fixture = Fixture::new();
    fixture.put("a.md", "old");
    snapshot::take(&fixture.log.writer().unwrap(), Some("then")).unwrap();
    ["a.md", "deep/b.txt"].into_iter().for_each(|path| _ = fixture.put(path, "new"));
    fixture.save("mine.md", "not a page");
    assert_eq!(fixture.checkout(None).unwrap().written, ["a.md", "deep/b.txt"]);
    for path in ["a.md", "deep/b.txt"] {
        fixture.save(path, if path == "a.md" { "old" } else { "edited" });
        let before = contents(&fixture.file(""));
        assert!(
            matches!(fixture.checkout(None), Err(Error::Page(PageError::UnrecordedEdits(paths))) if paths == [path])
        );
        assert!(contents(&fixture.file("")) == before);
        fixture.save(path, "new");
    }
    let done = fixture.checkout(Some("then")).unwrap();
    assert_eq!(
        (done.removed, fs::read(fixture.file("a.md")).unwrap()),
        (vec!["deep/b.txt".into()], b"old".into())
    );
    assert_eq!(
        (fixture.sync().unwrap(), fixture.file("deep").exists()),
        (vec!["Added mine.md".into()], false)
    );
    for (gone, come) in [("deep/b.txt", "deep"), ("deep", "deep/b.txt")] {
        fixture.checkout(None).and_then(|_| fixture.write(change(gone, None, None))).unwrap();
        fixture.put(come, "x");
        assert_eq!(fixture.checkout(None).unwrap().written, [come]);
    }
}

#[test]
fn checkout_follows_no_link_and_refuses_a_page_that_is_a_folder_too() {
    for (link, paths) in [(Some("out"), &["out/x"][..]), (Some("out"), &["out"]), (None, &["a", "a/b"])] {
        let (fixture, outside) = (Fixture::new(), tempfile::tempdir().unwrap());
        fixture.save("other", "");
        link.iter().for_each(|link| symlink(outside.path(), fixture.file(link)).unwrap());
        paths.iter().for_each(|path| _ = fixture.put(path, "x"));
        assert!(fixture.checkout(None).unwrap_err().to_string().contains("cannot be a file"));
        assert!(contents(outside.path()).is_empty() && !fixture.file("a").exists());
    }
}
