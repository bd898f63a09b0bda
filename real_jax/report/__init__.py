"""Tables, figures and a page from the results in workdirs."""
