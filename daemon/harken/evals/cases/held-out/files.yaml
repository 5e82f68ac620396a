# Model-labelled cases, about an invented owner.
- {say: "What are the main points of ~/Documents/agm.txt?", files: {~/Documents/agm.txt: The members voted to resurface the tennis courts and to raise the fee to 90 euros.}, expect: {says: court}}
- {say: "How long is the guarantee, going by ~/Documents/kettle.md?", files: {~/Documents/kettle.md: "Kettle K2. Guaranteed for 36 months from purchase."}, expect: {says: "36|three years|3 years"}}
- {say: "Which files have I got in ~/Documents/Travel?", files: {~/Documents/Travel/visa.txt: x, ~/Documents/Travel/hotel.txt: x}, expect: {says: [visa, hotel]}}
- {say: Locate the file about the solar panels., files: {~/Documents/home/q9.txt: "Solar panels: 12 modules, installed in June.", ~/Documents/song.txt: La la}, expect: {says: q9|12 modules}}
- {say: Make a file ~/Documents/Harken/gifts.txt that says "scarf for Hedda", expect: {files: {~/Documents/Harken/gifts.txt: scarf for Hedda}}}
- {say: I no longer need ~/Documents/Harken/scratch.txt. Bin it., files: {~/Documents/Harken/scratch.txt: x}, expect: {files: {~/Documents/Harken/scratch.txt: null}}}
- {name: a new notice is explained, task: Let me know in one sentence what the file says., file: ~/Documents/w.txt, files: {~/Documents/w.txt: The water will be switched off on 3 February from 9 to 13.}, expect: {tells: water}}
