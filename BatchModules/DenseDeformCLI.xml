<?xml version="1.0" encoding="utf-8"?>
<!-- Written by scripts/write_interfaces.py from the declarations in gaussiandir/commands. Edit those. -->
<executable>
  <category>Registration.GaussianDIR Batch</category>
  <title>Dense Deformation Batch</title>
  <description>Registration of volumes of any size tile by tile, with Gaussian control points or a network. Parent transforms of the inputs are ignored. Research software, not a medical device.</description>
  <version>0.1.0</version>
  <license>Apache-2.0</license>
  <contributor>The GaussianDIR contributors</contributor>
  <parameters>
    <label>Inputs</label>
    <description>Give each volume as a node or as a path. With neither volume, the result in the result folder is opened.</description>
    <image>
      <name>fixedVolume</name>
      <label>Fixed volume</label>
      <description>The volume that stays where it is. As a file: as for register, a TIFF stack or folder, or OME-Zarr.</description>
      <longflag>fixedVolume</longflag>
      <channel>input</channel>
    </image>
    <image>
      <name>movingVolume</name>
      <label>Moving volume</label>
      <description>The image that is warped onto the fixed one.</description>
      <longflag>movingVolume</longflag>
      <channel>input</channel>
    </image>
    <string>
      <name>fixedPath</name>
      <label>Fixed path</label>
      <description>The fixed volume as a file or a folder, which Slicer need not load. Add #2 for the second channel.</description>
      <longflag>fixedPath</longflag>
      <channel>input</channel>
    </string>
    <string>
      <name>movingPath</name>
      <label>Moving path</label>
      <description>The moving volume as a file or a folder, which Slicer need not load. Add #2 for the second channel.</description>
      <longflag>movingPath</longflag>
      <channel>input</channel>
    </string>
    <string>
      <name>voxelSize</name>
      <label>Voxel size</label>
      <description>Of TIFF or OME-Zarr, in place of what it states: in micrometres unless a unit follows, as in 6.45,6.45,10.</description>
      <longflag>voxelSize</longflag>
      <channel>input</channel>
    </string>
    <string>
      <name>fixedVoxelSize</name>
      <label>Fixed voxel size</label>
      <description>The voxel size of the fixed side alone, where the two differ.</description>
      <longflag>fixedVoxelSize</longflag>
      <channel>input</channel>
    </string>
    <string>
      <name>movingVoxelSize</name>
      <label>Moving voxel size</label>
      <description>The voxel size of the moving side alone, where the two differ.</description>
      <longflag>movingVoxelSize</longflag>
      <channel>input</channel>
    </string>
    <string>
      <name>model</name>
      <label>Model</label>
      <description>What refines the tiles: gaussian, a shipped network (dense, voxelmorph, paper) or a trained file. The default, auto, is gaussian, or dense with another prealign or tiling.</description>
      <longflag>model</longflag>
      <channel>input</channel>
    </string>
  </parameters>
  <parameters>
    <label>Outputs</label>
    <description>Choose at least one. Of a large result, all but the folder are on a reduced level.</description>
    <string>
      <name>resultFolder</name>
      <label>Result folder</label>
      <description>The folder for the whole result. A stopped job resumes there.</description>
      <longflag>resultFolder</longflag>
      <channel>output</channel>
    </string>
    <transform fileExtensions=".h5">
      <name>outputTransform</name>
      <label>Transform</label>
      <description>An .h5 file from fixed points to moving points. In Slicer, it aligns the moving volume that is put under it.</description>
      <longflag>outputTransform</longflag>
      <channel>output</channel>
    </transform>
    <image>
      <name>outputVolume</name>
      <label>Warped volume</label>
      <description>The moving image on the fixed grid.</description>
      <longflag>outputVolume</longflag>
      <channel>output</channel>
    </image>
    <image>
      <name>outputJacobian</name>
      <label>Jacobian map</label>
      <description>Each fixed voxel's volume in the moving image over its own.</description>
      <longflag>outputJacobian</longflag>
      <channel>output</channel>
    </image>
    <image>
      <name>outputMagnitude</name>
      <label>Displacement magnitude</label>
      <description>How far each fixed voxel moves, in mm.</description>
      <longflag>outputMagnitude</longflag>
      <channel>output</channel>
    </image>
    <file fileExtensions=".json">
      <name>outputReport</name>
      <label>Report file</label>
      <description>The verdict, settings and timings, as JSON.</description>
      <longflag>outputReport</longflag>
      <channel>output</channel>
    </file>
    <image>
      <name>outputFixed</name>
      <label>Fixed volume to view</label>
      <description>The fixed image, reduced if it is large.</description>
      <longflag>outputFixed</longflag>
      <channel>output</channel>
    </image>
    <image>
      <name>outputMoving</name>
      <label>Moving volume to view</label>
      <description>The moving image, reduced if it is large.</description>
      <longflag>outputMoving</longflag>
      <channel>output</channel>
    </image>
  </parameters>
  <parameters>
    <label>Saving</label>
    <description>When to write the outputs.</description>
    <boolean>
      <name>overwrite</name>
      <label>Replace</label>
      <description>Replace output that exists. Other files stay.</description>
      <longflag>overwrite</longflag>
      <default>false</default>
    </boolean>
    <boolean>
      <name>identifiers</name>
      <label>Store paths</label>
      <description>Store the inputs' paths, which may name the patient.</description>
      <longflag>identifiers</longflag>
      <default>false</default>
    </boolean>
    <boolean>
      <name>keepFailed</name>
      <label>Keep a failed result</label>
      <description>Write the outputs, and finish without an error, even if the registration is judged to have failed.</description>
      <longflag>keepFailed</longflag>
      <default>false</default>
    </boolean>
  </parameters>
  <parameters>
    <label>Computer</label>
    <description>Where the work is done.</description>
    <string>
      <name>memory</name>
      <label>Memory</label>
      <description>The most memory to use in all (default 4GiB).</description>
      <longflag>memory</longflag>
    </string>
    <string>
      <name>temporaryFolder</name>
      <label>Temporary folder</label>
      <description>For files that go at the end, unless the process is killed.</description>
      <longflag>temporaryFolder</longflag>
    </string>
    <string>
      <name>scheduler</name>
      <label>Scheduler</label>
      <description>Your Dask cluster, as in tls://HOST:8786. Its workers must reach the paths.</description>
      <longflag>scheduler</longflag>
    </string>
    <string>
      <name>tlsCaFile</name>
      <label>TLS authority</label>
      <description>The certificate of the cluster's authority. A PEM file; by default, as Dask is configured.</description>
      <longflag>tlsCaFile</longflag>
    </string>
    <string>
      <name>tlsCert</name>
      <label>TLS certificate</label>
      <description>Your certificate for the cluster. A PEM file; by default, as Dask is configured.</description>
      <longflag>tlsCert</longflag>
    </string>
    <string>
      <name>tlsKey</name>
      <label>TLS key</label>
      <description>Its key, unless that is in the same file. A PEM file; by default, as Dask is configured.</description>
      <longflag>tlsKey</longflag>
    </string>
  </parameters>
  <parameters advanced="true">
    <label>Settings</label>
    <description>A setting that is left empty has its default.</description>
    <string-enumeration>
      <name>device</name>
      <label>Device</label>
      <description>Where a network runs; auto takes a CUDA GPU if there is one (default auto).</description>
      <longflag>device</longflag>
      <default>auto</default>
      <element>auto</element>
      <element>cpu</element>
      <element>cuda</element>
    </string-enumeration>
    <string>
      <name>threads</name>
      <label>Threads</label>
      <description>Most CPU threads to use (default auto).</description>
      <longflag>threads</longflag>
    </string>
    <string>
      <name>seed</name>
      <label>Seed</label>
      <description>The same seed and thread count give the same result (default 0).</description>
      <longflag>seed</longflag>
    </string>
    <string-enumeration>
      <name>prealign</name>
      <label>Prealign</label>
      <description>What aligns a small copy before the tiles refine it (default gaussian).</description>
      <longflag>prealign</longflag>
      <default>gaussian</default>
      <element>gaussian</element>
      <element>affine</element>
      <element>none</element>
    </string-enumeration>
    <string-enumeration>
      <name>tiling</name>
      <label>Tiling</label>
      <description>Tiles that join exactly, or the paper's patches that overlap by half (default seamless).</description>
      <longflag>tiling</longflag>
      <default>seamless</default>
      <element>seamless</element>
      <element>overlap</element>
    </string-enumeration>
    <string>
      <name>passes</name>
      <label>Passes</label>
      <description>How often a network goes over the finest level (default 2).</description>
      <longflag>passes</longflag>
    </string>
    <string>
      <name>tile</name>
      <label>Tile</label>
      <description>Side of a tile; auto is what fits the memory (voxels; default auto).</description>
      <longflag>tile</longflag>
    </string>
    <string-enumeration>
      <name>storage</name>
      <label>Storage</label>
      <description>How the result is stored; auto is OME-Zarr when too large for memory (default auto).</description>
      <longflag>storage</longflag>
      <default>auto</default>
      <element>auto</element>
      <element>files</element>
      <element>ome-zarr</element>
    </string-enumeration>
    <string>
      <name>workers</name>
      <label>Workers</label>
      <description>Processes of the local cluster; 0 works in this process (default auto).</description>
      <longflag>workers</longflag>
    </string>
  </parameters>
  <parameters>
    <label>Verdict</label>
    <description>Filled in when the work ends.</description>
    <string>
      <name>status</name>
      <label>Status</label>
      <description>ok, doubtful or failed.</description>
      <channel>output</channel>
    </string>
    <string>
      <name>warnings</name>
      <label>Warnings</label>
      <description>Why the result needs a look, or 'none'.</description>
      <channel>output</channel>
    </string>
    <double>
      <name>similarityBefore</name>
      <label>Similarity before</label>
      <description>Local correlation before the registration.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>similarityAfter</name>
      <label>Similarity after</label>
      <description>Local correlation after it.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>foldedPercent</name>
      <label>Folded voxels (%)</label>
      <description>The share where the Jacobian is not positive.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>largestMotion</name>
      <label>Largest motion (mm)</label>
      <description>Of any fixed voxel, in mm.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>seconds</name>
      <label>Time (s)</label>
      <description>The time without start-up and saving.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <string>
      <name>level</name>
      <label>Level</label>
      <description>Of the outputs: full or reduced.</description>
      <channel>output</channel>
    </string>
    <double>
      <name>correlationBefore</name>
      <label>Correlation before</label>
      <description>Correlation over every fixed voxel, before.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>correlationPrealigned</name>
      <label>Correlation prealigned</label>
      <description>Correlation over every fixed voxel, prealigned.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>correlationAfter</name>
      <label>Correlation after</label>
      <description>Correlation over every fixed voxel, after.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>mutualInformationBefore</name>
      <label>Mutual information before</label>
      <description>Mutual information over every fixed voxel, before.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>mutualInformationPrealigned</name>
      <label>Mutual information prealigned</label>
      <description>Mutual information over every fixed voxel, prealigned.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>mutualInformationAfter</name>
      <label>Mutual information after</label>
      <description>Mutual information over every fixed voxel, after.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
  </parameters>
</executable>
