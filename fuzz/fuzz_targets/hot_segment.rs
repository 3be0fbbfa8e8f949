//! A hot segment as readers, the audit, recovery and repair find it, with its checksums mended and without.
#![no_main]

use stepseal::Step;
use stepseal_fuzz::{LOG_ID, Sandbox, stored};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut mended = bytes.to_vec();
    if bytes.len() >= stored::SEGMENT_HEADER {
        stored::mend_segment(&mut mended, *LOG_ID, &stored::frames(bytes));
    }
    for segment in [bytes, &mended] {
        let sandbox = Sandbox::empty();
        sandbox.put("/log/segments/000000000000.hot", segment);
        let before = sandbox.read_everything();
        let sealed = sandbox
            .log()
            .writer()
            .and_then(|writer| writer.append(Step::new("next")).and_then(|_| writer.close()));
        if sealed.is_ok() {
            assert!(sandbox.read_everything().starts_with(&before));
        } else {
            let _ = stepseal::repair::run(&sandbox.log(), &Default::default());
        }
    }
});
