//! What the attributes expand to.

/// The one driver of an instance, and the type that a world's exports are implemented on.
#[doc(hidden)]
#[macro_export]
macro_rules! hold_driver {
    ($driver:ty, $($export:ident)::+) => {
        ::std::thread_local! {
            static DRIVER: ::std::cell::RefCell<Option<$driver>> =
                const { ::std::cell::RefCell::new(None) };
        }

        fn with_driver<T>(call: impl FnOnce(&mut $driver) -> T) -> T {
            DRIVER.with_borrow_mut(|driver| call(driver.as_mut().expect("configure comes first")))
        }

        pub struct WeirExports;

        #[cfg(target_arch = "wasm32")]
        $crate::$($export)::+!(WeirExports);
        // Elsewhere nothing is exported, and this keeps the module from being dead code.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() = <WeirExports as wit::Guest>::shutdown;
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_filter {
    ($filter:ty, $stateless:expr) => {
        use $crate::bindings::exports::weir::plugin::filtering as wit;
        $crate::hold_driver!($crate::Driver<$filter>, bindings::export);

        impl wit::Guest for WeirExports {
            fn configure(config: Vec<u8>) -> ::std::result::Result<wit::Traits, wit::ConfigError> {
                let (driver, traits) = $crate::Driver::configure(&config, $stateless)?;
                DRIVER.set(Some(driver));
                Ok(traits)
            }

            fn process(batches: Vec<wit::Batch>) -> wit::Reply {
                // SAFETY: only the host calls this, and it passes valid batches.
                with_driver(|driver| unsafe { driver.process(batches) })
            }

            fn tick(last: bool) -> Vec<wit::Batch> {
                with_driver(|driver| driver.tick(last))
            }

            fn shutdown() {
                with_driver(|driver| driver.shutdown())
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_output {
    ($output:ty) => {
        use $crate::bindings::output::exports::weir::plugin::delivering as wit;
        $crate::hold_driver!($crate::OutputDriver<$output>, bindings::output::export);

        impl wit::Guest for WeirExports {
            fn configure(config: Vec<u8>) -> ::std::result::Result<(), wit::ConfigError> {
                DRIVER.set(Some($crate::OutputDriver::configure(&config)?));
                Ok(())
            }

            fn deliver(batches: Vec<wit::Batch>) -> wit::Outcome {
                // SAFETY: only the host calls this, and it passes valid batches.
                with_driver(|driver| unsafe { driver.deliver(batches) })
            }

            fn shutdown() {
                with_driver(|driver| driver.shutdown())
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_source {
    ($source:ty) => {
        use $crate::bindings::source::exports::weir::plugin::polling as wit;
        $crate::hold_driver!($crate::SourceDriver<$source>, bindings::source::export);

        impl wit::Guest for WeirExports {
            fn configure(
                config: Vec<u8>,
                position: Option<Vec<u8>>,
            ) -> ::std::result::Result<(), wit::ConfigError> {
                DRIVER.set(Some($crate::SourceDriver::configure(&config, position)?));
                Ok(())
            }

            fn poll() -> ::std::result::Result<wit::Polled, String> {
                with_driver(|driver| driver.poll())
            }

            fn shutdown() {
                with_driver(|driver| driver.shutdown())
            }
        }
    };
}
