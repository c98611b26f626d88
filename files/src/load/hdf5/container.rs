//! An open HDF5 file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hdf5_reader::error::Error;
use hdf5_reader::io::Cursor;
use hdf5_reader::{FileStorage, Hdf5File};

use crate::refusal::invalid;

const MAGIC: [u8; 8] = *b"\x89HDF\r\n\x1a\n";
const VIRTUAL_LAYOUT: u8 = 3;
const COMPLEX_CLASS: u8 = 11;

pub struct Container {
    pub file: File,
    pub hdf5: Hdf5File,
    /// As it was named. External links are relative to it.
    pub path: PathBuf,
}

/// Whether a regular file is HDF5. A user block of 512, 1024 or more bytes may come before the signature.
pub fn is_hdf5(mut file: &File) -> io::Result<bool> {
    let length = file.metadata()?.len();
    let mut offset = 0;
    while offset + MAGIC.len() as u64 <= length {
        let mut found = [0; MAGIC.len()];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut found)?;
        if found == MAGIC {
            return Ok(true);
        }
        offset = (2 * offset).max(512);
    }
    Ok(false)
}

pub fn unreadable(cause: Error) -> io::Error {
    match cause {
        Error::Context { source, .. } => unreadable(*source),
        Error::UnsupportedLayoutClass(VIRTUAL_LAYOUT) => {
            invalid("its dataset is virtual; copy the values into a plain one")
        }
        Error::UnsupportedDatatypeClass(COMPLEX_CLASS) => invalid(
            "its complex numbers have the type of HDF5 2.0, which cannot be read; write them with h5py's default type",
        ),
        Error::UnsupportedFilter(filter) => invalid(format!(
            "it is packed in a way that cannot be read ({filter}); repack it with gzip"
        )),
        _ => invalid(format!(
            "it is not an HDF5 or NetCDF file that can be read ({cause})"
        )),
    }
}

impl Container {
    pub fn open(file: File, path: &Path) -> io::Result<Arc<Container>> {
        let storage = FileStorage::from_file(file.try_clone()?).map_err(unreadable)?;
        let hdf5 = Hdf5File::from_storage(Arc::new(storage)).map_err(unreadable)?;
        Ok(Arc::new(Container {
            file,
            hdf5,
            path: path.to_owned(),
        }))
    }

    /// The file that an external link names. As in the HDF5 library, it is sought beside this file, then from the
    /// working folder, and an absolute path that leads nowhere is taken for a file that has moved along with this one.
    pub fn open_linked(&self, name: &str) -> io::Result<Arc<Container>> {
        let name = Path::new(name);
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let mut places = vec![folder.join(name), name.to_owned()];
        if let (true, Some(last)) = (name.is_absolute(), name.file_name()) {
            places.push(folder.join(last));
        }
        match places.iter().find(|place| place.is_file()) {
            Some(place) => Container::open(File::open(place)?, place),
            None => Err(invalid("there is no such file")),
        }
    }

    /// The bytes of an address.
    pub fn offset_size(&self) -> u8 {
        self.hdf5.superblock().offset_size
    }

    /// The bytes of a length.
    pub fn length_size(&self) -> u8 {
        self.hdf5.superblock().length_size
    }

    /// Whether `address` stands for something that was never allocated.
    pub fn is_undefined(&self, address: u64) -> bool {
        Cursor::is_undefined_offset(address, self.offset_size())
    }
}
