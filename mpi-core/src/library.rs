//! Libraries that are loaded at run time, so that a host which does not use one need not have it.

/// Declares a table of a library's functions, and `get`, which loads it with `libloading`, once and for good.
/// The signatures must be the library's.
#[macro_export]
macro_rules! library {
    ($visible:vis $table:ident from $file:expr, { $($name:ident($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        #[allow(non_snake_case)]
        $visible struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            pub fn get() -> std::io::Result<&'static Self> {
                static TABLE: std::sync::OnceLock<std::result::Result<$table, libloading::Error>> = std::sync::OnceLock::new();
                // SAFETY: the declaration gives the signatures, and the library is never unloaded.
                let table = TABLE.get_or_init(|| unsafe {
                    let library = Box::leak(Box::new(libloading::Library::new($file)?));
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* })
                });
                table.as_ref().map_err(|error| std::io::Error::other(format!("cannot load {}: {error}", $file)))
            }
        }
    };
}
