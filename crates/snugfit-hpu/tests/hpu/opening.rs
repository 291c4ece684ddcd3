//! Finding the libraries and acquiring a card.

use std::error::Error as _;

use snugfit_hpu::{Error, Hpu};
use stand_in::isolated;

use crate::Outcome;

#[test]
fn a_missing_library_is_named_with_the_places_searched() {
    let Err(error @ Error::LibraryNotFound { .. }) = Hpu::open_module(u32::MAX) else {
        return eprintln!("SKIPPED: this machine has the Gaudi libraries");
    };
    for part in ["libSynapse.so", "LD_LIBRARY_PATH", "/usr/lib/habanalabs/libSynapse.so: cannot"] {
        assert!(error.to_string().contains(part), "{error}");
    }
}

#[test]
fn a_missing_card_is_an_error() {
    isolated(|driver| -> Outcome {
        driver.fail_once(c"synDeviceAcquire", 99);
        driver.fail_once(c"synStatusGetBriefDescription", 1);
        let error = Hpu::open().unwrap_err();
        assert!(error.source().unwrap().to_string().ends_with("status 99 (no description)"));

        let error = Hpu::open_module(5).unwrap_err();
        assert!(error.to_string().starts_with("cannot acquire Gaudi module 5; check"), "{error}");
        let cause = error.source().unwrap().to_string();
        assert_eq!(cause, "synDeviceAcquireByModuleId failed with status 8 (stand-in 8)");

        assert_eq!(Hpu::open_module(3)?.name(), "hpu:0000:b3:00.0");
        Ok(())
    });
}

#[test]
fn a_process_holds_one_card_until_its_last_buffer_is_dropped() {
    isolated(|_| -> Outcome {
        let buffer = Hpu::open()?.upload_slice(&[1], &[5_u8])?;
        assert!(matches!(Hpu::open(), Err(Error::AlreadyOpen)));
        assert_eq!(buffer.device().download::<u8>(&buffer)?, [5]);
        drop(buffer);
        Hpu::open()?;
        Ok(())
    });
}

#[test]
fn a_failure_at_any_point_of_opening_leaves_nothing_held() {
    isolated(|driver| -> Outcome {
        for function in [
            c"synInitialize",
            c"synDeviceAcquire",
            c"synDeviceGetPCIBusId",
            c"hlml_init",
            c"hlml_device_get_handle_by_pci_bus_id",
            c"synStreamCreateGeneric",
            c"synEventCreate",
            c"synHostMalloc",
        ] {
            driver.fail_once(function, 9);
            let error = format!("{:?}", Hpu::open().unwrap_err());
            assert!(error.contains(function.to_str()?), "{error}");
            assert_eq!(driver.live(), 0);
        }
        driver.fail_once(c"hlml_init", 5);
        Hpu::open()?;
        Ok(())
    });
}
