# One file more than a glob shows.
files: {
  app/001.md: "", app/002.md: "", app/003.md: "", app/004.md: "", app/005.md: "", app/006.md: "", app/007.md: "",
  app/008.md: "", app/009.md: "", app/010.md: "", app/011.md: "", app/012.md: "", app/013.md: "", app/014.md: "",
  app/015.md: "", app/016.md: "", app/017.md: "", app/018.md: "", app/019.md: "", app/020.md: "", app/021.md: "",
  app/022.md: "", app/023.md: "", app/024.md: "", app/025.md: "", app/026.md: "", app/027.md: "", app/028.md: "",
  app/029.md: "", app/030.md: "", app/031.md: "", app/032.md: "", app/033.md: "", app/034.md: "", app/035.md: "",
  app/036.md: "", app/037.md: "", app/038.md: "", app/039.md: "", app/040.md: "", app/041.md: "", app/042.md: "",
  app/043.md: "", app/044.md: "", app/045.md: "", app/046.md: "", app/047.md: "", app/048.md: "", app/049.md: "",
  app/050.md: "", app/051.md: "", app/052.md: "", app/053.md: "", app/054.md: "", app/055.md: "", app/056.md: "",
  app/057.md: "", app/058.md: "", app/059.md: "", app/060.md: "", app/061.md: "", app/062.md: "", app/063.md: "",
  app/064.md: "", app/065.md: "", app/066.md: "", app/067.md: "", app/068.md: "", app/069.md: "", app/070.md: "",
  app/071.md: "", app/072.md: "", app/073.md: "", app/074.md: "", app/075.md: "", app/076.md: "", app/077.md: "",
  app/078.md: "", app/079.md: "", app/080.md: "", app/081.md: "", app/082.md: "", app/083.md: "", app/084.md: "",
  app/085.md: "", app/086.md: "", app/087.md: "", app/088.md: "", app/089.md: "", app/090.md: "", app/091.md: "",
  app/092.md: "", app/093.md: "", app/094.md: "", app/095.md: "", app/096.md: "", app/097.md: "", app/098.md: "",
  app/099.md: "", app/100.md: "", app/101.md: "",
  }
