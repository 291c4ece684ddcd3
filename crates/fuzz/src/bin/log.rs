//! Any bytes can be read as a server's log.

#![no_main]

use libfuzzer_sys::fuzz_target;
use snugfit_traffic::EventParser;

fuzz_target!(|bytes: &[u8]| snugfit_fuzz::check_stream(EventParser::log, bytes));
