//! Files that ranks read and write together (MPI 4.1 §14).

use std::path::Path;

use shrimpi_core::datatype::{Basic, Datatype, Order, Recipe, SubarrayAxis};
use shrimpi_core::{Buffer as Raw, Call, Result, ensure};
use shrimpi_file::{Access, Hints, Layout, Memory, Mode, Place, Way};

use crate::{Buffer, BufferMut, Comm, Data};

/// One rank's part of an array of `N` dimensions, which lies in a file with its last index changing fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block<const N: usize> {
    array: [usize; N],
    start: [usize; N],
    shape: [usize; N],
}

impl<const N: usize> Block<N> {
    /// The part of this `shape` from index `start` on, of an `array` of that shape. It may be empty.
    pub fn new(array: [usize; N], start: [usize; N], shape: [usize; N]) -> Self {
        Self { array, start, shape }
    }

    /// The view in which a buffer of `len` packed bytes is this block of an array of `T` at `offset`.
    fn view<T: Data>(&self, offset: u64, len: usize) -> Result<Layout> {
        let (etype, item) = (Datatype::basic(Basic::Byte), T::layout().size());
        let axis = |i| SubarrayAxis { size: self.array[i], length: self.shape[i], start: self.start[i] };
        let (axes, old) = ((0..N).map(axis).collect(), Datatype::contiguous(item, &etype)?);
        let filetype = Datatype::new(Recipe::Subarray { axes, order: Order::C }, vec![old])?;
        let (fits, shape) = (filetype.size() == len, self.shape);
        ensure!(fits, Count, "a block of {shape:?} items does not match a buffer of {}", len / item);
        Ok(Layout { displacement: Some(offset.cast_signed()), etype, filetype, representation: None })
    }
}

/// A file that the ranks of a communicator have open. Every method is collective.
///
/// Items are stored in this host's byte order, with no padding. An error on any rank before the
/// data moves is an error on all.
///
/// ```
/// # let world = shrimpi::init()?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("matrix");
/// use shrimpi::{Block, File};
///
/// // Each rank has two columns of a matrix with three rows.
/// let block = Block::new([3, 2 * world.size()], [0, 2 * world.rank()], [3, 2]);
/// let mut file = File::create(&world, &path)?;
/// file.write(0, block, &[1.5; 6])?;
/// file.close()?;
///
/// let mut columns = [0.0; 6];
/// File::open(&world, &path)?.read(0, block, &mut columns)?;
/// assert_eq!(columns, [1.5; 6]);
/// # Ok::<(), shrimpi::Error>(())
/// ```
pub struct File {
    comm: Comm,
    core: shrimpi_file::File,
}

impl File {
    /// Opens a file for reading.
    pub fn open(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::with_mode(comm, path.as_ref(), Mode { reads: true, ..Mode::default() })
    }

    /// Makes a file, or empties the one that is there, for writing and reading.
    pub fn create(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        let mode = Mode { reads: true, writes: true, create: true, ..Mode::default() };
        let file = Self::with_mode(comm, path.as_ref(), mode)?;
        comm.call(&Call("MPI_File_set_size"), |_| file.core.set_size(0)).map(|()| file)
    }

    fn with_mode(comm: &Comm, path: &Path, mode: Mode) -> Result<Self> {
        // So that no name is taken to begin with a kind of file system.
        let path = Path::new(".").join(path);
        let open = |comm: &_| shrimpi_file::File::open(comm, Ok((&path, mode, Hints::default())));
        Ok(Self { core: comm.call(&Call("MPI_File_open"), open)?, comm: comm.clone() })
    }

    /// Writes `items` as this rank's `block` of the array that begins `offset` bytes into the file.
    pub fn write<B: Buffer + ?Sized, const N: usize>(
        &mut self,
        offset: u64,
        block: Block<N>,
        items: &B,
    ) -> Result<()> {
        // SAFETY: a write only reads the items, and ends within the call.
        let items = unsafe { items.raw() };
        let view = block.view::<B::Item>(offset, items.len());
        self.access(&Call("MPI_File_write_all"), Way::Write, view, items)
    }

    /// Fills `items` from such a block. Fails on a rank whose block the file does not hold whole.
    pub fn read<B: BufferMut + ?Sized, const N: usize>(
        &mut self,
        offset: u64,
        block: Block<N>,
        items: &mut B,
    ) -> Result<()> {
        let mut mender = super::bools::Mender::default();
        // SAFETY: the read ends within the call.
        let items = unsafe { mender.lend(items) };
        self.access(&Call("MPI_File_read_all"), Way::Read, block.view::<B::Item>(offset, items.len()), items)
    }

    fn access(&mut self, call: &'static Call, way: Way, view: Result<Layout>, buffer: Raw) -> Result<()> {
        let (len, path) = (buffer.len(), self.core.path().display());
        let access = Access { way, place: Place::At(0), memory: Memory { buffer, handle: 0 } };
        let run = |_: &_| self.core.set_view(view).and_then(|()| self.core.run_all(Ok(access)));
        let done = self.comm.call(call, run)?;
        ensure!(
            done == len,
            Io,
            "{path} ends after {done} of this block's {len} bytes; is it of this array?"
        );
        Ok(())
    }

    /// Stores what was written on the device, and closes the file. Merely dropping it also closes it,
    /// on one rank alone, but may miss an error such as a server's full disk.
    pub fn close(self) -> Result<()> {
        self.comm.call(&Call("MPI_File_close"), |_| self.core.sync().and(self.core.close()))
    }
}
